//! Moves and counts the bytes of a connection that has been allowed.

use std::io;

use tokio::io::{
    AsyncBufRead, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, split,
};
use tokio::net::TcpStream;

use super::dial::Route;
use super::wire::{Body, Plain, Refusal, Reply, read_line};
use crate::net::NetError;
use crate::net::error::root_cause;
use crate::net::meter::Tally;

/// Copies both ways. One side may finish before the other; an error ends both.
pub(super) async fn tunnel(
    client: &mut (impl AsyncRead + AsyncWrite + Unpin),
    server: BufReader<TcpStream>,
    tally: &Tally,
) {
    let (mut from_client, mut to_client) = split(client);
    let (mut from_server, mut to_server) = split(server);
    let up = async {
        // A server that has stopped reading may have said why, so this leaves the other half be.
        let _ = pump(&mut from_client, &mut to_server, |bytes| tally.sent(bytes)).await;
        let _ = to_server.shutdown().await;
        Ok(())
    };
    let down = async {
        pump(&mut from_server, &mut to_client, |bytes| tally.received(bytes)).await?;
        to_client.shutdown().await
    };
    let _ = tokio::try_join!(up, down);
}

/// Passes on one request and its reply. Whatever the client sends after that request is dropped:
/// the user's proxy would take it for a request to any host.
pub(super) async fn exchange(
    client: &mut (impl AsyncRead + AsyncWrite + Unpin),
    request: &Plain,
    route: Route,
    tally: &Tally,
) -> Result<(), Refusal> {
    let (from_client, mut to_client) = split(client);
    let (from_server, mut to_server) = split(route.stream);
    let (mut from_client, mut from_server) =
        (BufReader::new(from_client), BufReader::new(from_server));
    let cut = |error| NetError::Cut { to: request.to.to_string(), cause: root_cause(&error) };
    let up = async {
        let head = request.head(route.proxy_headers.as_deref());
        if send(&head, request.body, &mut from_client, &mut to_server, tally).await.is_ok() {
            let _ = tokio::io::copy(&mut from_client, &mut tokio::io::sink()).await;
        }
        // The client has gone or broken off. Passing that on lets the server end the exchange.
        let _ = to_server.shutdown().await;
        std::future::pending().await
    };
    let down = async {
        loop {
            let reply = Reply::read(&mut from_server).await.map_err(cut)?;
            tally.received(reply.size);
            if to_client.write_all(&reply.head).await.is_err() || reply.status >= 200 {
                break;
            }
        }
        let _ = pump(&mut from_server, &mut to_client, |bytes| tally.received(bytes)).await;
        Ok(())
    };
    tokio::select! { result = up => result, result = down => result }
}

async fn send(
    head: &[u8],
    body: Body,
    from: &mut (impl AsyncBufRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
    tally: &Tally,
) -> io::Result<()> {
    let count = |bytes| tally.sent(bytes);
    pump(head, to, count).await?;
    if let Body::Length(length) = body {
        return pump(from.take(length), to, count).await;
    }
    // The framing is written anew, so that the next hop finds the end where we do.
    loop {
        let mut line = Vec::new();
        read_line(from, &mut line).await?;
        let Ok(httparse::Status::Complete((_, size))) = httparse::parse_chunk_size(&line) else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        pump(format!("{size:x}\r\n").as_bytes(), to, count).await?;
        pump(from.take(size), to, count).await?;
        read_line(from, &mut line).await?;
        pump(&b"\r\n"[..], to, count).await?;
        if size == 0 {
            return Ok(());
        }
    }
}

/// Copies until `from` ends, counting what has been written so far.
async fn pump(
    mut from: impl AsyncRead + Unpin,
    to: &mut (impl AsyncWrite + Unpin),
    count: impl Fn(usize),
) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(32 * 1024);
    while from.read_buf(&mut buffer).await? > 0 {
        let mut rest = &buffer[..];
        while !rest.is_empty() {
            match to.write_buf(&mut rest).await? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                written => count(written),
            }
        }
        buffer.clear();
    }
    Ok(())
}
