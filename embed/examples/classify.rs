//! Names what is in photos, with ResNet-18.
//!
//! ```text
//! cargo run --release --example classify -- photo.jpg
//! ```

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fusor::prelude::*;
use fusor_embed::{ResNet, pinned, read_config};
use image::{DynamicImage, ImageDecoder, ImageReader};
use serde::Deserialize;

const USAGE: &str = "usage: classify [--model FOLDER] PHOTO...

  PHOTO           a JPEG or PNG
  --model FOLDER  holds timm's config.json and model.safetensors; else they come from the hub (47 MB)

FUSOR_DEVICE picks the device, such as cpu or opencl:1.";

#[derive(Deserialize)]
struct Names {
    id2label: HashMap<u32, String>,
}

fn main() -> Result<()> {
    let mut args = pico_args::Arguments::from_env();
    if args.contains(["-h", "--help"]) {
        println!("{USAGE}");
        return Ok(());
    }
    let folder: Option<PathBuf> = args.opt_value_from_str("--model")?;
    let paths = Vec::from_iter(args.finish().into_iter().map(PathBuf::from));
    ensure!(!paths.is_empty(), "give a photo\n\n{USAGE}");

    let model = ResNet::load(&folder.map_or_else(|| pinned::RESNET18.download(), Ok)?)?;
    let names = pinned::IMAGENET_NAMES.download().and_then(|folder| read_config(&folder));
    let names = names.map_or_else(
        |cause| {
            eprintln!("the classes will have only numbers: {cause:#}");
            HashMap::new()
        },
        |own: Names| own.id2label,
    );
    for path in paths {
        let photo = load(&path).with_context(|| path.display().to_string())?;
        let (chances, classes) = model.logits(&model.prepared(&photo)?)?.softmax(0)?.top_k(5, 0)?;
        println!("{}", path.display());
        for (chance, class) in chances.to_vec()?.into_iter().zip(classes.to_vec()?) {
            println!("{:6.1}%  {class:3} {}", 100.0 * chance, names.get(&class).map_or("", |name| name));
        }
    }
    Ok(())
}

/// Its pixels, the right way up.
fn load(path: &Path) -> Result<Array<u8>> {
    let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
    let orientation = decoder.orientation()?;
    let mut photo = DynamicImage::from_decoder(decoder)?;
    photo.apply_orientation(orientation);
    let shape = [photo.height() as usize, photo.width() as usize, 3];
    Ok(Array::from_vec(photo.into_rgb8().into_raw(), shape)?)
}
