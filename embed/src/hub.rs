//! Fetching a model from the Hugging Face hub.

use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use ring::digest::{self, SHA256};
use tempfile::NamedTempFile;
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

/// Some files of a repository on the hub, at one commit.
pub struct Model {
    pub(crate) name: &'static str,
    pub(crate) revision: &'static str,
    pub(crate) files: &'static [Pinned],
}

/// A file of a model, and what it must hold.
pub(crate) struct Pinned {
    pub name: &'static str,
    pub size: u64,
    pub sha256: &'static str,
}

impl Pinned {
    /// Copies all of `source`, and fails unless it is this file. `report` is told the bytes so far.
    fn copy(&self, source: impl Read, mut target: impl Write, report: impl Fn(u64)) -> Result<()> {
        let (mut source, mut hash) = (source.take(self.size + 1), digest::Context::new(&SHA256));
        let (mut part, mut size) = (Vec::new(), 0);
        while source.by_ref().take(1 << 20).read_to_end(&mut part)? > 0 {
            hash.update(&part);
            target.write_all(&part)?;
            size += part.len() as u64;
            report(size);
            part.clear();
        }
        ensure!(size == self.size, "it is not the model's file, which has {} bytes", self.size);
        let found: String = hash.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        ensure!(
            found == self.sha256,
            "it is not the model's file: its SHA-256 is {found}, not {}",
            self.sha256
        );
        Ok(())
    }
}

impl Model {
    /// The folder that holds it, after fetching whatever that lacks. Each call checks the files by their SHA-256, and fetches
    /// again any that differs.
    ///
    /// As for the hub's own clients, `HF_HOME` moves the cache and `HF_ENDPOINT` names a mirror.
    pub fn download(&self) -> Result<PathBuf> {
        let home = env::var_os("HF_HOME").map(PathBuf::from);
        let home = home.or_else(|| Some(env::home_dir()?.join(".cache/huggingface")));
        let folder = home.context("there is no home folder; set HF_HOME")?.join("fusor").join(self.name);
        fs::create_dir_all(&folder).with_context(|| folder.display().to_string())?;
        let endpoint = env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
        self.provide(&endpoint, &folder).map(|()| folder)
    }

    fn provide(&self, endpoint: &str, folder: &Path) -> Result<()> {
        for file in self.files {
            let path = folder.join(file.name);
            match fs::File::open(&path).map(|stored| file.copy(stored, io::sink(), drop)) {
                Ok(Ok(())) => continue,
                Ok(Err(cause)) => eprintln!("{}: {cause}", path.display()),
                Err(_) => {}
            }
            let url = format!(
                "{}/{}/resolve/{}/{}",
                endpoint.trim_end_matches('/'),
                self.name,
                self.revision,
                file.name
            );
            // The file gets its name only once it is whole.
            let partial = NamedTempFile::new_in(folder).with_context(|| folder.display().to_string())?;
            fetch(&url, file, &partial)
                .with_context(|| format!("could not fetch {url}; `--model FOLDER` takes a copy on disk"))?;
            partial.persist(&path).with_context(|| path.display().to_string())?;
        }
        Ok(())
    }
}

fn fetch(url: &str, file: &Pinned, target: impl Write) -> Result<()> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, and nothing secret is sent")]
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_global(Some(Duration::from_secs(3600)));
    eprintln!("fetching {url}");
    let report = |bytes: u64| {
        if io::stderr().is_terminal() {
            let end = if bytes == file.size { "\n" } else { "" };
            eprint!("\r{:3}% of {:.1} MB{end}", 100 * bytes / file.size, file.size as f64 / 1e6);
        }
    };
    file.copy(config.build().new_agent().get(url).call()?.into_body().into_reader(), target, report)
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::net::TcpListener;
    use std::sync::mpsc::{self, Receiver};

    use super::*;

    const ABC: Model = Model {
        name: "maker/model",
        revision: "0a1b",
        files: &[Pinned {
            name: "abc",
            size: 3,
            sha256: "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
        }],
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
            let message = format!("{:#}", ABC.provide(&address, folder.path()).unwrap_err());
            assert!(message.contains(cause) && message.contains("--model"), "{message}");
            assert_eq!(folder.path().read_dir()?.count(), 0);
        }
        ABC.provide(&address, folder.path())?;
        assert_eq!(fs::read(folder.path().join("abc"))?, b"abc");
        assert_eq!(requests.recv()?, "GET /maker/model/resolve/0a1b/abc HTTP/1.1");
        Ok(())
    }

    #[test]
    fn a_stored_file_is_fetched_again_only_if_it_differs() -> Result<()> {
        let (folder, (address, requests)) = (tempfile::tempdir()?, hub(&["abc"; 3])?);
        for (stored, fetches) in [("abc", 0), ("<html>Sign in</html>", 1), ("abd", 1)] {
            fs::write(folder.path().join("abc"), stored)?;
            ABC.provide(&address, folder.path())?;
            assert_eq!(fs::read(folder.path().join("abc"))?, b"abc");
            assert_eq!(requests.try_iter().count(), fetches);
        }
        Ok(())
    }
}
