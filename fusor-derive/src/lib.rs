//! `#[derive(Tree)]`, which `fusor` re-exports.

use proc_macro::TokenStream;
use quote::quote;
use syn::{Data, DeriveInput, parse_macro_input, parse_quote};

/// Makes a struct a tree, if it is `Clone` and each of its fields is a tree.
#[proc_macro_derive(Tree)]
pub fn derive_tree(input: TokenStream) -> TokenStream {
    let DeriveInput { ident, mut generics, data, .. } = parse_macro_input!(input);
    let Data::Struct(data) = data else {
        return syn::Error::new(ident.span(), "only a struct can be a tree").to_compile_error().into();
    };
    // Without parameters no bound is needed, and one would stop a struct from holding a list of itself.
    if generics.type_params().next().is_some() {
        let bounds = &mut generics.make_where_clause().predicates;
        bounds.push(parse_quote!(Self: Clone + Send + Sync));
        for ty in data.fields.iter().map(|field| &field.ty) {
            bounds.push(parse_quote!(#ty: ::fusor::Tree));
        }
    }
    let ((parameters, arguments, bounds), fields) = (generics.split_for_impl(), data.fields.members());
    quote! {
        impl #parameters ::fusor::Tree for #ident #arguments #bounds {
            fn visit(&mut self, _visitor: &mut ::fusor::tree::Visitor<'_>) {
                #(::fusor::Tree::visit(&mut self.#fields, _visitor);)*
            }
        }
    }
    .into()
}
