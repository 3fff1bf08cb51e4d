//! Fetching the model from the Hugging Face hub.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

/// The model's name on the hub.
pub const MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";

const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];

/// The folder that holds [`MODEL`], after fetching whatever it lacks (90 MB at first).
///
/// As for the hub's own clients, `HF_HOME` moves the cache and `HF_ENDPOINT` names a mirror.
pub fn download() -> Result<PathBuf> {
    let home = env::var_os("HF_HOME").map(PathBuf::from);
    let home = home.or_else(|| Some(env::home_dir()?.join(".cache/huggingface")));
    let folder = home.context("there is no home folder; set HF_HOME")?.join("fusor").join(MODEL);
    fs::create_dir_all(&folder).with_context(|| folder.display().to_string())?;
    let endpoint = env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
    for file in FILES.into_iter().filter(|file| !folder.join(file).exists()) {
        let url = format!("{}/{MODEL}/resolve/main/{file}", endpoint.trim_end_matches('/'));
        eprintln!("fetching {url}");
        fetch(&url, &folder, file)
            .with_context(|| format!("could not fetch {url}; `--model FOLDER` takes a copy on disk"))?;
    }
    Ok(folder)
}

fn fetch(url: &str, folder: &Path, file: &str) -> Result<()> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, and nothing secret is sent")]
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_global(Some(Duration::from_secs(1800)));
    let response = config.build().new_agent().get(url).call()?;
    // The file gets its name only once it is whole.
    let mut partial = NamedTempFile::new_in(folder)?;
    io::copy(&mut response.into_body().into_reader(), &mut partial)?;
    partial.persist(folder.join(file))?;
    Ok(())
}
