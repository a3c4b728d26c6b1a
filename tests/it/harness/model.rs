//! An HTTP server on loopback, and on top of it a model that follows a script.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    /// Null unless the body is JSON.
    pub body: Value,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn messages(&self) -> &[Value] {
        self.body["messages"].as_array().map_or(&[], Vec::as_slice)
    }

    /// The text of each message in a role, oldest first.
    pub fn texts(&self, role: &str) -> Vec<String> {
        let of_role = self.messages().iter().filter(|message| message["role"] == role);
        of_role.map(|message| message["content"].as_str().unwrap_or_default().to_owned()).collect()
    }

    pub fn tool_names(&self) -> Vec<&str> {
        let tools = self.body["tools"].as_array().into_iter().flatten();
        tools.filter_map(|tool| tool["function"]["name"].as_str()).collect()
    }

    fn read(from: &mut impl BufRead) -> Option<Self> {
        let mut lines = from.by_ref().lines().map_while(Result::ok);
        let first = lines.next()?;
        let mut words = first.split(' ').map(str::to_owned);
        let (method, path) = (words.next()?, words.next()?);
        let header = |line: String| {
            line.split_once(':').map(|(k, v)| (k.to_lowercase(), v.trim().to_owned()))
        };
        let mut request =
            Self { method, path, headers: lines.map_while(header).collect(), body: Value::Null };
        let mut body =
            vec![0; request.header("content-length").map_or(Some(0), |n| n.parse().ok())?];
        from.read_exact(&mut body).ok()?;
        request.body = serde_json::from_slice(&body).unwrap_or_default();
        Some(request)
    }
}

/// What the server does with one request.
#[derive(Clone, Debug)]
pub enum Reply {
    /// A Chat Completions reply, streamed if the request asks for that. Arguments are sent as given.
    Chat {
        text: String,
        calls: Vec<(String, String)>,
    },
    Http {
        status: u16,
        headers: Vec<(String, String)>,
        body: Vec<u8>,
    },
    /// These bytes, head included, and then the connection closes.
    Raw(Vec<u8>),
    /// Nothing, until the client hangs up.
    Hang,
}

pub fn say(text: &str) -> Reply {
    Reply::Chat { text: text.into(), calls: Vec::new() }
}

pub fn call(tool: &str, arguments: Value) -> Reply {
    calls([(tool, arguments)])
}

pub fn calls<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Reply {
    let calls = calls.into_iter().map(|(tool, arguments)| (tool.into(), arguments.to_string()));
    Reply::Chat { text: String::new(), calls: calls.collect() }
}

pub fn shell(command: &str) -> Reply {
    call("execute_command", json!({ "command": command }))
}

pub fn http(status: u16, content_type: &str, body: impl Into<Vec<u8>>) -> Reply {
    Reply::Http {
        status,
        headers: vec![("Content-Type".into(), content_type.into())],
        body: body.into(),
    }
}

pub fn http_json(status: u16, body: Value) -> Reply {
    http(status, "application/json", body.to_string())
}

/// Serves until it is dropped, and keeps every request.
pub struct Server {
    pub port: u16,
    requests: Arc<Mutex<Vec<Request>>>,
    stopped: Arc<AtomicBool>,
}

impl Server {
    pub fn start(answer: impl FnMut(&Request) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let server = Self { port, requests: Arc::default(), stopped: Arc::default() };
        let (requests, stopped) = (server.requests.clone(), server.stopped.clone());
        let answer = Arc::new(Mutex::new(answer));
        std::thread::spawn(move || {
            for stream in
                listener.incoming().flatten().take_while(|_| !stopped.load(Ordering::SeqCst))
            {
                let (requests, answer) = (requests.clone(), answer.clone());
                std::thread::spawn(move || {
                    let _ = stream.set_nodelay(true);
                    let mut reader = BufReader::new(&stream);
                    while let Some(request) = Request::read(&mut reader) {
                        let serial = {
                            let mut requests = requests.lock().unwrap();
                            requests.push(request.clone());
                            requests.len()
                        };
                        let reply = answer.lock().unwrap()(&request);
                        if !send(&stream, reply, &request, serial) {
                            break;
                        }
                    }
                });
            }
        });
        server
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

/// Returns whether the connection can take another request.
fn send(mut stream: &TcpStream, reply: Reply, request: &Request, serial: usize) -> bool {
    match reply {
        Reply::Chat { text, calls } => {
            send(stream, chat(&text, &calls, request, serial), request, serial)
        }
        Reply::Http { status, headers, body } => {
            let headers: String =
                headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
            let head = format!(
                "HTTP/1.1 {status} Scripted\r\n{headers}Content-Length: {}\r\n\r\n",
                body.len()
            );
            stream.write_all(&[head.as_bytes(), &body].concat()).is_ok()
        }
        Reply::Raw(bytes) => {
            let _ = stream.write_all(&bytes);
            false
        }
        Reply::Hang => {
            let _ = stream.read(&mut [0]);
            false
        }
    }
}

fn chat(text: &str, calls: &[(String, String)], request: &Request, serial: usize) -> Reply {
    let call = |(index, (name, arguments)): (usize, &(String, String))| {
        let function = json!({ "name": name, "arguments": arguments });
        json!({ "index": index, "id": format!("call_{serial}_{index}"), "type": "function", "function": function })
    };
    let calls: Vec<Value> = calls.iter().enumerate().map(call).collect();
    let finish = if calls.is_empty() { "stop" } else { "tool_calls" };
    let usage =
        json!({ "prompt_tokens": request.body.to_string().len() / 4, "completion_tokens": 10 });
    let message = json!({ "role": "assistant", "content": text, "tool_calls": calls });
    if request.body["stream"] != true {
        let choice = json!({ "index": 0, "message": message, "finish_reason": finish });
        return http_json(200, json!({ "choices": [choice], "usage": usage }));
    }
    let first = json!({ "choices": [{ "index": 0, "delta": message }] });
    let last = json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": finish }], "usage": usage });
    http(200, "text/event-stream", format!("data: {first}\n\ndata: {last}\n\ndata: [DONE]\n\n"))
}

/// An OpenAI-compatible server with one model, `mock`.
pub struct Model(Server);

impl Model {
    /// Answers each chat request with the next reply, and then with "Finished.".
    pub fn script(replies: impl IntoIterator<Item = Reply>) -> Self {
        let mut replies = replies.into_iter().collect::<Vec<_>>().into_iter();
        Self::answering(move |_| replies.next().unwrap_or_else(|| say("Finished.")))
    }

    pub fn answering(mut answer: impl FnMut(&Request) -> Reply + Send + 'static) -> Self {
        Self(Server::start(move |request| match (request.method.as_str(), request.path.as_str()) {
            ("POST", "/v1/chat/completions") => answer(request),
            ("GET", "/v1/models") => {
                http_json(200, json!({ "data": [{ "id": "mock", "max_model_len": 128_000 }] }))
            }
            _ => http_json(404, json!({ "error": { "message": "not found" } })),
        }))
    }

    pub fn base_url(&self) -> String {
        format!("{}/v1", self.0.url())
    }

    /// The chat requests so far.
    pub fn requests(&self) -> Vec<Request> {
        self.0
            .requests()
            .into_iter()
            .filter(|request| request.path.ends_with("/chat/completions"))
            .collect()
    }

    /// Every tool result in the latest request, oldest first.
    pub fn results(&self) -> Vec<String> {
        self.requests().last().expect("the model got no request").texts("tool")
    }
}
