//! A stand-in for a model: a Chat Completions server on loopback that gives fixed replies.

use std::io;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

const MAX_REQUEST_BYTES: u64 = 1 << 20;

/// What the model says, and the tool that it calls, if any.
pub type Reply = (&'static str, Option<(&'static str, Value)>);

/// Returns the server's base URL. It serves until its replies are spent.
pub async fn serve(replies: Vec<Reply>) -> io::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let base = format!("http://{}/v1", listener.local_addr()?);
    tokio::spawn(async move {
        let mut replies = replies.into_iter().enumerate();
        while replies.len() > 0
            && let Ok((stream, _)) = listener.accept().await
        {
            let _ = answer(stream, &mut replies).await;
        }
    });
    Ok(base)
}

async fn answer(
    mut stream: TcpStream,
    replies: &mut impl Iterator<Item = (usize, Reply)>,
) -> io::Result<()> {
    let mut reader = BufReader::new((&mut stream).take(MAX_REQUEST_BYTES));
    let mut head = String::new();
    while reader.read_line(&mut head).await? > "\r\n".len() {}
    let head = head.to_lowercase();
    let length =
        head.lines().find_map(|line| line.strip_prefix("content-length:")?.trim().parse().ok());
    tokio::io::copy(&mut reader.take(length.unwrap_or(0)), &mut tokio::io::sink()).await?;

    let reply = head.starts_with("post /v1/chat/completions ").then(|| replies.next()).flatten();
    let (status, body) = match reply {
        Some((number, (text, call))) => {
            let call = call.map(|(name, arguments)| {
                let function = json!({ "name": name, "arguments": arguments.to_string() });
                json!({ "index": 0, "id": format!("call_{number}"), "function": function })
            });
            let delta = json!({ "content": text, "tool_calls": Vec::from_iter(call) });
            let chunk =
                json!({ "choices": [{ "index": 0, "delta": delta, "finish_reason": "stop" }] });
            ("200 OK", format!("data: {chunk}\n\ndata: [DONE]\n\n"))
        }
        None => ("404 Not Found", String::new()),
    };
    let headers = format!(
        "Content-Type: text/event-stream\r\nContent-Length: {}\r\nConnection: close",
        body.len()
    );
    stream.write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}").as_bytes()).await
}
