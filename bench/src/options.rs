//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use fusor::BackendKind;
use lexopt::prelude::*;

use crate::peers::Library;
use crate::programs::forms::Form;
use crate::{Fallible, cases};

#[derive(Default)]
pub struct Options {
    pub filters: Vec<String>,
    /// Each backend, and which of its devices if not the best.
    pub backends: Vec<(BackendKind, Option<usize>)>,
    pub install_peers: bool,
    pub python: Option<PathBuf>,
    pub rust_peers: Option<PathBuf>,
    pub libraries: Vec<Library>,
    /// The longest that a peer may take to prepare or to time one workload.
    pub peer_limit: Duration,
    pub peer_times: Option<PathBuf>,
    /// Those in which fusor runs each program.
    pub forms: Vec<Form>,
    pub small: bool,
    /// Whether to print a profile of each program.
    pub profiles: bool,
    pub out: PathBuf,
    pub render: Option<PathBuf>,
}

impl Options {
    pub fn from_env() -> Fallible<Self> {
        let mut options = Self {
            out: "target/bench".into(),
            libraries: Library::ALL.into(),
            peer_limit: Duration::from_secs(120),
            forms: Form::ALL.into(),
            ..Self::default()
        };
        let mut parser = lexopt::Parser::from_env();
        while let Some(argument) = parser.next()? {
            match argument {
                Long("backend") => {
                    for device in parser.value()?.string()?.split(',') {
                        options.backends.push(match device.split_once(':') {
                            Some((backend, id)) => {
                                let id =
                                    id.parse().map_err(|_| format!("{device}: {id:?} is not a number"))?;
                                (backend.parse()?, Some(id))
                            }
                            None => (device.parse()?, None),
                        });
                    }
                }
                Long("peers") => options.install_peers = true,
                Long("python") => options.python = Some(parser.value()?.into()),
                Long("rust-peers") => {
                    let path = parser.optional_value().ok_or("name their program: --rust-peers=PATH")?;
                    options.rust_peers = Some(path.into());
                }
                Long("only-peers") => {
                    let named = |name: &str| {
                        let library = Library::ALL.into_iter().find(|library| library.name() == name);
                        library.ok_or_else(|| format!("no peer is called {name:?}; see --help"))
                    };
                    options.libraries =
                        parser.value()?.string()?.split(',').map(named).collect::<Result<_, _>>()?;
                }
                Long("peer-limit") => options.peer_limit = Duration::from_secs(parser.value()?.parse()?),
                Long("peer-times") => options.peer_times = Some(parser.value()?.into()),
                Long("form") => {
                    let name = parser.value()?.string()?;
                    let form = Form::ALL.into_iter().find(|form| form.name() == name);
                    options.forms =
                        vec![form.ok_or_else(|| format!("--form is plain or compiled, not {name:?}"))?];
                }
                Long("profile") => options.profiles = true,
                Long("small") => options.small = true,
                Long("out") => options.out = parser.value()?.into(),
                Long("render") => options.render = Some(parser.value()?.into()),
                Long("help") | Short('h') => {
                    print!("usage: fusor-bench [OPTIONS] [WORKLOAD...]\n\n{}", include_str!("../usage.txt"));
                    std::process::exit(0);
                }
                Value(filters) => {
                    for filter in filters.string()?.split(',') {
                        cases::validate(filter)?;
                        options.filters.push(filter.into());
                    }
                }
                other => return Err(format!("{}; see --help", other.unexpected()).into()),
            }
        }
        if options.peer_times.is_some() && (options.install_peers || options.python.is_some()) {
            return Err("--peer-times stands in for the Python peers: leave out --peers and --python".into());
        }
        Ok(options)
    }
}
