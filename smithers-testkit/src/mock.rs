//! A model API on loopback.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Weak};
use std::thread;

use parking_lot::Mutex;
use serde_json::Value;

use crate::Response;
use crate::wire::{self, Api};

/// Serves Anthropic's Messages API, OpenAI's Responses API and the Gemini API until it is dropped, and records the calls.
pub struct MockApi {
    address: SocketAddr,
    model: Option<Arc<Mutex<Model>>>,
}

struct Model {
    respond: Box<dyn FnMut(&Value) -> Response + Send>,
    requests: Vec<Value>,
}

impl MockApi {
    /// Gives these responses in order, and then an [outage](Response::outage).
    pub fn start(script: impl IntoIterator<Item = Response>) -> Self {
        let mut script = Vec::from_iter(script).into_iter();
        Self::with(move |_| {
            script.next().unwrap_or_else(|| Response::outage("the mock's script has run out"))
        })
    }

    /// Chooses each response from the body of its request.
    pub fn with(respond: impl FnMut(&Value) -> Response + Send + 'static) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a loopback port");
        let address = listener.local_addr().expect("the listener's address");
        let model =
            Arc::new(Mutex::new(Model { respond: Box::new(respond), requests: Vec::new() }));
        let weak = Arc::downgrade(&model);
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| weak.strong_count() > 0) {
                let weak = weak.clone();
                // A CLI that is killed hangs up mid-request, which is no fault of the test.
                thread::spawn(move || serve(stream, &weak).ok());
            }
        });
        Self { address, model: Some(model) }
    }

    /// Its address, without a path.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The bodies of the model calls so far.
    pub fn requests(&self) -> Vec<Value> {
        self.model.iter().flat_map(|model| model.lock().requests.clone()).collect()
    }

    /// Whether some string in the call with this index contains `text`.
    pub fn was_sent(&self, index: usize, text: &str) -> bool {
        fn holds(value: &Value, text: &str) -> bool {
            match value {
                Value::String(string) => string.contains(text),
                Value::Array(items) => items.iter().any(|item| holds(item, text)),
                Value::Object(fields) => fields.values().any(|field| holds(field, text)),
                _ => false,
            }
        }
        holds(&self.requests()[index], text)
    }
}

impl Drop for MockApi {
    fn drop(&mut self) {
        self.model = None;
        // Wakes the listener, so that it sees that the model is gone.
        let _ = TcpStream::connect(self.address);
    }
}

fn serve(mut stream: TcpStream, model: &Weak<Mutex<Model>>) -> io::Result<()> {
    let mut reader = BufReader::new(&stream);
    let head: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head
        .iter()
        .find_map(|line| line.to_lowercase().strip_prefix("content-length:")?.trim().parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;

    let path = head.first().and_then(|line| line.split([' ', '?']).nth(1)).unwrap_or_default();
    let gemini_model = path
        .strip_prefix("/v1beta/models/")
        .and_then(|it| it.strip_suffix(":streamGenerateContent"));
    let api = match path {
        "/v1/messages" => Api::Messages,
        "/v1/responses" => Api::Responses,
        _ if gemini_model.is_some() => Api::Gemini,
        _ => return stream.write_all(wire::http(404, "", "").as_bytes()),
    };
    let mut request: Value = serde_json::from_slice(&body)?;
    if let Some(model) = gemini_model {
        // Tests find it where the other APIs have it.
        request["model"] = model.into();
    }
    let (response, number) = {
        let model = model.upgrade().ok_or(io::ErrorKind::NotConnected)?;
        let mut model = model.lock();
        model.requests.push(request.clone());
        ((model.respond)(&request), model.requests.len())
    };
    thread::sleep(response.delay);
    stream.write_all(wire::encode(api, &response.body, number, &request).as_bytes())
}
