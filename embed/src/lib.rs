//! Three pretrained networks in plain fusor operations: [`Bert`], [`Gpt2`] and [`ResNet`].
//!
//! The examples `embed`, `generate` and `classify` are their command lines.

mod bert;
mod gpt2;
mod hub;
mod layers;
pub mod pinned;
mod resnet;
mod tokens;
mod weights;

pub use bert::Bert;
pub use gpt2::{Gpt2, Text};
pub use hub::Model;
pub use resnet::ResNet;
pub use tokens::{Tokenizer, Tokens, vocabulary};
pub use weights::read_config;
