//! An HTTP client that sends exactly what a test says. It speaks HTTP/1.0, so a body has no chunks.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use crate::harness::PATIENCE;

#[derive(Clone)]
pub struct Client {
    pub port: u16,
    pub token: String,
}

pub struct Response {
    pub status: u16,
    /// In lower case.
    pub head: String,
    body: BufReader<TcpStream>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Event {
    pub id: Option<u64>,
    /// The `event:` line, or else the data's `type`.
    pub name: String,
    pub data: Value,
}

impl Client {
    /// `route` is written as in `GET /health`. A header replaces the usual one, or with an empty
    /// value removes it.
    pub fn send(&self, route: &str, headers: &[(&str, &str)], body: &str) -> Response {
        let (host, bearer) = (format!("127.0.0.1:{}", self.port), format!("Bearer {}", self.token));
        let usual = [("Host", host.as_str()), ("Authorization", bearer.as_str())];
        let kept = usual.iter().filter(|(name, _)| headers.iter().all(|(other, _)| other != name));
        let lines = kept.chain(headers).filter(|(_, value)| !value.is_empty());
        let lines: String = lines.map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let request =
            format!("{route} HTTP/1.0\r\n{lines}Content-Length: {}\r\n\r\n{body}", body.len());
        // The server may answer before it has read it all.
        let _ = stream.write_all(request.as_bytes());
        let (mut body, mut head) = (BufReader::new(stream), String::new());
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(body.read_line(&mut head).unwrap(), 0, "no reply to {route}");
        }
        Response { status: head[9..12].parse().unwrap(), head: head.to_lowercase(), body }
    }

    pub fn call(&self, route: &str, body: Value) -> Response {
        self.send(route, &[], &body.to_string())
    }

    pub fn open(&self, path: &str) -> Response {
        self.send(&format!("GET {path}"), &[], "")
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.open(path).json(200)
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Value {
        self.call(&format!("POST {path}"), body).json(200)
    }
}

impl Response {
    #[track_caller]
    pub fn text(mut self, status: u16) -> String {
        let mut text = String::new();
        self.body.read_to_string(&mut text).unwrap();
        assert_eq!(self.status, status, "{text}");
        text
    }

    #[track_caller]
    pub fn json(self, status: u16) -> Value {
        serde_json::from_str(&self.text(status)).unwrap()
    }

    #[track_caller]
    pub fn error(self, status: u16) -> String {
        self.json(status)["error"].as_str().unwrap().into()
    }

    /// The events up to the first with this name, which is the last of them.
    #[track_caller]
    pub fn until(&mut self, name: &str) -> Vec<Event> {
        let mut seen = Vec::new();
        for event in self.by_ref() {
            seen.push(event);
            if seen[seen.len() - 1].name == name {
                return seen;
            }
        }
        panic!("the stream ended without {name}: {seen:#?}");
    }

    /// The data of the next event with this name.
    #[track_caller]
    pub fn wait(&mut self, name: &str) -> Value {
        self.until(name).pop().unwrap().data
    }
}

impl Iterator for Response {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        assert!(self.head.contains("text/event-stream"), "no stream: {}", self.head);
        let (mut event, start) = (Event::default(), std::time::Instant::now());
        for line in self.body.by_ref().lines() {
            assert!(start.elapsed() < PATIENCE, "only keepalives came");
            match line.unwrap().split_once(": ") {
                Some(("id", id)) => event.id = id.parse().ok(),
                Some(("event", name)) => event.name = name.into(),
                Some(("data", data)) => event.data = serde_json::from_str(data).unwrap(),
                _ if event.data.is_null() => {}
                _ if event.name == "keepalive" => event = Event::default(),
                _ => {
                    if event.name.is_empty() {
                        event.name = event.data["type"].as_str().unwrap().into();
                    }
                    return Some(event);
                }
            }
        }
        None
    }
}

pub fn names(events: &[Event]) -> Vec<&str> {
    events.iter().map(|event| event.name.as_str()).collect()
}

/// The data of those with one name.
pub fn named<'a>(events: &'a [Event], name: &str) -> Vec<&'a Value> {
    events.iter().filter(|event| event.name == name).map(|event| &event.data).collect()
}
