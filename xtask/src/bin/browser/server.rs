//! Serves a site to this machine alone. It answers from memory, so no request can name another file.

use std::net::Ipv4Addr;

use anyhow::{Context, Result, anyhow};
use tiny_http::{Header, Method, Request, Response, Server};

use crate::site::Site;

/// Serves until the program ends, and gives the page's address. Port 0 is any that is free.
pub fn start(site: Site, port: u16) -> Result<String> {
    let server = Server::http((Ipv4Addr::LOCALHOST, port))
        .map_err(|cause| anyhow!("cannot serve on port {port}: {cause}; choose another with --port"))?;
    let address = server.server_addr().to_ip().context("the server has no port")?;
    std::thread::spawn(move || {
        for request in server.incoming_requests() {
            // A browser may leave in the middle of a file.
            let _ = answer(&site, request);
        }
    });
    Ok(format!("http://{address}/"))
}

fn answer(site: &Site, request: Request) -> std::io::Result<()> {
    let path = request.url().split('?').next().unwrap_or_default();
    let name = if path == "/" { "index.html" } else { path.strip_prefix('/').unwrap_or_default() };
    let Some(contents) = site.get(name).filter(|_| matches!(request.method(), Method::Get | Method::Head))
    else {
        return request.respond(Response::empty(404));
    };
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript",
        Some("wasm") => "application/wasm",
        _ => "application/octet-stream",
    };
    let headers = [("Content-Type", kind), ("Cache-Control", "no-store")]
        .map(|(name, value)| Header::from_bytes(name, value).expect("it is ASCII"));
    request.respond(Response::new(200.into(), headers.into(), &contents[..], Some(contents.len()), None))
}
