//! Fetching the model from the Hugging Face hub.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use ring::digest::{SHA256, digest};
use tempfile::NamedTempFile;
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

/// The model's name on the hub.
pub const MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";

/// The commit of the model's repository that [`FILES`] describes.
const REVISION: &str = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41";

const FILES: [Pinned; 3] = [
    Pinned {
        name: "config.json",
        size: 612,
        sha256: "953f9c0d463486b10a6871cc2fd59f223b2c70184f49815e7efbcab5d8908b41",
    },
    Pinned {
        name: "tokenizer.json",
        size: 466_247,
        sha256: "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
    },
    Pinned {
        name: "model.safetensors",
        size: 90_868_376,
        sha256: "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
    },
];

/// A file of the model, and what it must hold.
struct Pinned {
    name: &'static str,
    size: u64,
    sha256: &'static str,
}

impl Pinned {
    /// All of `source`, if it is this file.
    fn read(&self, source: impl Read) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(self.size as usize + 1);
        source.take(self.size + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 == self.size, "it is not the model's file, which has {} bytes", self.size);
        let found: String =
            digest(&SHA256, &bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        ensure!(
            found == self.sha256,
            "it is not the model's file: its SHA-256 is {found}, not {}",
            self.sha256
        );
        Ok(bytes)
    }
}

/// The folder that holds [`MODEL`] at one fixed revision, after fetching whatever it lacks (90 MB at
/// first). Each call checks the files by their SHA-256, and fetches again any that differs.
///
/// As for the hub's own clients, `HF_HOME` moves the cache and `HF_ENDPOINT` names a mirror.
pub fn download() -> Result<PathBuf> {
    let home = env::var_os("HF_HOME").map(PathBuf::from);
    let home = home.or_else(|| Some(env::home_dir()?.join(".cache/huggingface")));
    let folder = home.context("there is no home folder; set HF_HOME")?.join("fusor").join(MODEL);
    fs::create_dir_all(&folder).with_context(|| folder.display().to_string())?;
    let endpoint = env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
    FILES.iter().try_for_each(|file| provide(file, &endpoint, &folder))?;
    Ok(folder)
}

fn provide(file: &Pinned, endpoint: &str, folder: &Path) -> Result<()> {
    let path = folder.join(file.name);
    if let Ok(stored) = fs::File::open(&path) {
        match file.read(stored) {
            Ok(_) => return Ok(()),
            Err(cause) => eprintln!("{}: {cause}", path.display()),
        }
    }
    let url = format!("{}/{MODEL}/resolve/{REVISION}/{}", endpoint.trim_end_matches('/'), file.name);
    eprintln!("fetching {url}");
    let bytes = fetch(&url, file)
        .with_context(|| format!("could not fetch {url}; `--model FOLDER` takes a copy on disk"))?;
    let store = || -> Result<()> {
        // The file gets its name only once it is whole.
        let mut partial = NamedTempFile::new_in(folder)?;
        partial.write_all(&bytes)?;
        partial.persist(&path)?;
        Ok(())
    };
    store().with_context(|| path.display().to_string())
}

fn fetch(url: &str, file: &Pinned) -> Result<Vec<u8>> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, and nothing secret is sent")]
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_global(Some(Duration::from_secs(1800)));
    file.read(config.build().new_agent().get(url).call()?.into_body().into_reader())
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::net::TcpListener;
    use std::sync::mpsc::{self, Receiver};

    use super::*;

    const ABC: Pinned = Pinned {
        name: "abc",
        size: 3,
        sha256: "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
    };

    /// A hub that answers 200 with each of `bodies` in turn: its address, and each request's first line.
    fn hub(bodies: &'static [&str]) -> Result<(String, Receiver<String>)> {
        let (listener, (sender, requests)) = (TcpListener::bind("127.0.0.1:0")?, mpsc::channel());
        let address = format!("http://{}", listener.local_addr()?);
        std::thread::spawn(move || -> Result<()> {
            for body in bodies {
                let (mut stream, _) = listener.accept()?;
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                sender.send(lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().remove(0))?;
                write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len())?;
            }
            Ok(())
        });
        Ok((address, requests))
    }

    #[test]
    fn only_the_pinned_file_is_stored() -> Result<()> {
        let (folder, (address, requests)) =
            (tempfile::tempdir()?, hub(&["<html>Sign in</html>", "ab", "abd", "abc"])?);
        for cause in ["3 bytes", "3 bytes", "SHA-256"] {
            let message = format!("{:#}", provide(&ABC, &address, folder.path()).unwrap_err());
            assert!(message.contains(cause) && message.contains("--model"), "{message}");
            assert_eq!(folder.path().read_dir()?.count(), 0);
        }
        provide(&ABC, &address, folder.path())?;
        assert_eq!(fs::read(folder.path().join("abc"))?, b"abc");
        assert_eq!(requests.recv()?, format!("GET /{MODEL}/resolve/{REVISION}/abc HTTP/1.1"));
        Ok(())
    }

    #[test]
    fn a_stored_file_is_fetched_again_only_if_it_differs() -> Result<()> {
        let (folder, (address, requests)) = (tempfile::tempdir()?, hub(&["abc"; 3])?);
        for (stored, fetches) in [("abc", 0), ("<html>Sign in</html>", 1), ("abd", 1)] {
            fs::write(folder.path().join("abc"), stored)?;
            provide(&ABC, &address, folder.path())?;
            assert_eq!(fs::read(folder.path().join("abc"))?, b"abc");
            assert_eq!(requests.try_iter().count(), fetches);
        }
        Ok(())
    }
}
