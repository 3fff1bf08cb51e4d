//! Sentence embeddings by `sentence-transformers/all-MiniLM-L6-v2`, in plain fusor operations.
//!
//! [`Bert`] is the network. The `embed` example is the command line.

mod bert;
mod hub;
mod tokens;
mod weights;

pub use bert::Bert;
pub use hub::{MODEL, download};
pub use tokens::{Tokenizer, Tokens};
