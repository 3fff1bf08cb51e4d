//! Finds the paths in Rust source, such as `crate::graph::Node`.
//!
//! It reads tokens, not syntax, so it sees into macros. Comments and strings hold no tokens.

use anyhow::{Result, anyhow};
use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// Words that can stand before a leading `::`, as in `impl ::a::B`, and are no part of the path.
const KEYWORDS: &str = "as break const dyn for if impl in let match mut return use where while";

/// One path. `use a::{b, c}` has two.
pub struct FoundPath {
    pub line: usize,
    /// As written. A last `*` is a glob, or a part that a macro fills in.
    pub segments: Vec<String>,
    /// The name after `as`.
    pub alias: Option<String>,
    /// The module that it is written in, starting with the crate's name.
    module: Vec<String>,
}

impl FoundPath {
    /// The path without `crate`, `self` and `super`. In `a::b::c`, `super::d` is `a::b::d`.
    pub fn absolute(&self) -> Vec<&str> {
        let start = match self.segments[0].as_str() {
            "crate" => &self.module[..1],
            "self" | "super" => &self.module,
            _ => &[],
        };
        let mut path: Vec<_> = start.iter().map(String::as_str).collect();
        for segment in &self.segments {
            match segment.as_str() {
                "crate" | "self" => {}
                "super" => path.truncate(path.len().saturating_sub(1).max(1)),
                name => path.push(name),
            }
        }
        path
    }
}

/// The paths in `source`, which is the file of `module`. A lone name counts only if it is given an alias.
pub fn find(source: &str, module: &[String]) -> Result<Vec<FoundPath>> {
    let tokens = source.parse::<TokenStream>();
    let tokens = tokens.map_err(|error| anyhow!("line {}: {error}", error.span().start().line))?;
    let mut found = Vec::new();
    scan(tokens, module, &[], &mut found);
    Ok(found)
}

/// The names of the macros that `source` puts at its crate's root.
pub fn exported_macros(source: &str) -> impl Iterator<Item = &str> {
    let definitions = source.split("\n#[macro_export").skip(1);
    definitions.filter_map(|text| text.split_once("macro_rules!")?.1.split_whitespace().next())
}

/// Inside the braces of `use a::b::{..}`, `prefix` is `a::b`.
fn scan(tokens: TokenStream, module: &[String], prefix: &[String], found: &mut Vec<FoundPath>) {
    let tokens: Vec<_> = tokens.into_iter().collect();
    let mut rest = &tokens[..];
    while let [first, after @ ..] = rest {
        rest = match first {
            TokenTree::Group(group) => {
                let before = &tokens[..tokens.len() - rest.len()];
                let inner = module_name(before).filter(|_| group.delimiter() == Delimiter::Brace);
                scan(group.stream(), &[module, inner.as_slice()].concat(), prefix, found);
                after
            }
            // What a derive writes is compiled in the user's crate.
            _ if (is(first, "quote") || is(first, "parse_quote"))
                && after.first().is_some_and(|next| is(next, "!")) =>
            {
                after.get(2..).unwrap_or(&[])
            }
            TokenTree::Ident(name) if KEYWORDS.split(' ').any(|keyword| name == keyword) => after,
            TokenTree::Ident(_) => read_path(rest, module, prefix, found),
            _ if is_glob(first) && !prefix.is_empty() => read_path(rest, module, prefix, found),
            _ => after,
        };
    }
}

/// Reads the path that `tokens` start with, and returns the tokens after it.
fn read_path<'a>(
    mut tokens: &'a [TokenTree],
    module: &[String],
    prefix: &[String],
    found: &mut Vec<FoundPath>,
) -> &'a [TokenTree] {
    let (line, mut segments) = (tokens[0].span().start().line, prefix.to_vec());
    while let [token, after @ ..] = tokens {
        match token {
            TokenTree::Ident(name) => segments.push(name.to_string().trim_start_matches("r#").into()),
            TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => {
                scan(group.stream(), module, &segments, found);
                return after;
            }
            _ if is_glob(token) => segments.push("*".into()),
            _ => break,
        }
        tokens = after;
        match tokens {
            [a, b, after @ ..] if is(a, ":") && is(b, ":") => tokens = after,
            _ => break,
        }
    }
    let alias = match tokens {
        [word, name, ..] if is(word, "as") => Some(name.to_string()),
        _ => None,
    };
    // In braces the alias is no path of its own. Elsewhere one may follow, as in `x as a::B`.
    if alias.is_some() && !prefix.is_empty() {
        tokens = &tokens[2..];
    }
    if segments.len() > 1 || alias.is_some() {
        found.push(FoundPath { line, segments, alias, module: module.to_vec() });
    }
    tokens
}

/// `name`, if the tokens end in `mod name` or a macro's `mod $name`.
fn module_name(tokens: &[TokenTree]) -> Option<String> {
    let mut last = tokens.iter().rev().filter(|token| !is(token, "$"));
    let name = last.next()?;
    is(last.next()?, "mod").then(|| name.to_string())
}

fn is_glob(token: &TokenTree) -> bool {
    is(token, "*") || is(token, "$")
}

fn is(token: &TokenTree, text: &str) -> bool {
    !matches!(token, TokenTree::Group(_)) && token.to_string() == text
}
