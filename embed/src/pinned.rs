//! The models that the examples use.

use crate::hub::{Model, Pinned};

macro_rules! models {
    ($($(#[$doc:meta])* $constant:ident = $name:literal @ $revision:literal { $($file:literal $size:literal $sha256:literal,)* })*) => {$(
        $(#[$doc])*
        pub const $constant: Model =
            Model { name: $name, revision: $revision, files: &[$(Pinned { name: $file, size: $size, sha256: $sha256 }),*] };
    )*};
}

models! {
    /// Sentence embeddings, for [`Bert`](crate::Bert).
    MINILM = "sentence-transformers/all-MiniLM-L6-v2" @ "1110a243fdf4706b3f48f1d95db1a4f5529b4d41" {
        "config.json" 612 "953f9c0d463486b10a6871cc2fd59f223b2c70184f49815e7efbcab5d8908b41",
        "tokenizer.json" 466_247 "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
        "model.safetensors" 90_868_376 "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
    }
    /// The smallest GPT-2, for [`Gpt2`](crate::Gpt2).
    GPT2 = "openai-community/gpt2" @ "607a30d783dfa663caf39e06633721c8d4cfcd7e" {
        "config.json" 665 "0daed7749b4f02b8f76240d5444551d7b08712dab4d0adb8239c56ba823bb7b4",
        "tokenizer.json" 1_355_256 "8414cab924d8b9b33013f0d221c5862f365ee9be39c5c2bfae8a5a9e970478a6",
        "model.safetensors" 548_105_171 "248dfc3911869ec493c76e65bf2fcf7f615828b0254c12b473182f0f81d3a707",
    }
    /// GPT-2 with half its layers.
    DISTILGPT2 = "distilbert/distilgpt2" @ "2290a62682d06624634c1f46a6ad5be0f47f38aa" {
        "config.json" 762 "4ec5947c1d59fee6212cdf3b0ec1a53eac02092554c5ff0a733488cbd2c64f3a",
        "tokenizer.json" 1_355_256 "8414cab924d8b9b33013f0d221c5862f365ee9be39c5c2bfae8a5a9e970478a6",
        "model.safetensors" 352_824_413 "e1ff18884359fe8beb795a5f414feb85a6ce3d929ad019c0d958c039d2b94a1b",
    }
    /// ImageNet's classes, for [`ResNet`](crate::ResNet).
    RESNET18 = "timm/resnet18.a1_in1k" @ "491b427b45c94c7fb0e78b5474cc919aff584bbf" {
        "config.json" 755 "a15887d36094642dbffa237f2c7b66101d7f8ab704c45981b9fafb107cd99d28",
        "model.safetensors" 46_807_446 "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    }
    /// Only the `config.json` of another model, whose `id2label` names those classes.
    IMAGENET_NAMES = "microsoft/resnet-50" @ "34c2154c194f829b11125337b98c8f5f9965ff19" {
        "config.json" 69_556 "a1be0f56d516d0b55f9844ce0fbfe5fb359195cba6c6c102d41ae6c202c84d5e",
    }
}
