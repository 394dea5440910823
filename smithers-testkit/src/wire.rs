//! Responses as the Messages API, the Responses API and the Gemini API send them.

use std::time::UNIX_EPOCH;

use serde_json::{Value, json};

use crate::response::Body;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Api {
    Messages,
    Responses,
    Gemini,
}

/// The whole HTTP response to the model call with this number.
pub(crate) fn encode(api: Api, body: &Body, number: usize, request: &Value) -> String {
    let events = match (body, api) {
        (Body::Error { status, error, is_retryable }, _) => {
            return failure(
                *status,
                if *is_retryable { "" } else { "x-should-retry: false\r\n" },
                error,
            );
        }
        (Body::UsageLimit(resets_at), _) => {
            return usage_limit(api, resets_at.duration_since(UNIX_EPOCH).unwrap().as_secs());
        }
        (Body::Text { text, stop_reason }, Api::Messages) => {
            let delta = json!({"type": "text_delta", "text": text});
            message(number, request, json!({"type": "text", "text": ""}), delta, stop_reason)
        }
        (Body::Tool { name, input }, Api::Messages) => {
            let block = json!({"type": "tool_use", "id": format!("toolu_{number}"), "name": name, "input": {}});
            message(
                number,
                request,
                block,
                json!({"type": "input_json_delta", "partial_json": input.to_string()}),
                "tool_use",
            )
        }
        (Body::Text { stop_reason: "model_context_window_exceeded", .. }, Api::Responses) => {
            let error = json!({"code": "context_length_exceeded", "message": "too long"});
            vec![json!({"type": "response.failed", "response": {"id": "resp", "error": error}})]
        }
        (Body::Text { text, .. }, Api::Responses) => {
            let content = json!([{"type": "output_text", "text": text}]);
            response(
                number,
                json!({"type": "message", "role": "assistant", "id": format!("msg_{number}"), "content": content}),
            )
        }
        (Body::Tool { name, input }, Api::Responses) => {
            let id = format!("call_{number}");
            response(
                number,
                json!({"type": "function_call", "call_id": id, "name": name, "arguments": input.to_string()}),
            )
        }
        (Body::Data(value), Api::Messages) => {
            return encode(
                api,
                &Body::Tool { name: "StructuredOutput".into(), input: value.clone() },
                number,
                request,
            );
        }
        (Body::Text { text, .. }, Api::Gemini) => return candidate(json!({"text": text})),
        (Body::Tool { name, input }, Api::Gemini) => {
            return candidate(json!({"functionCall": {"name": name, "args": input}}));
        }
        (Body::Data(value), Api::Responses | Api::Gemini) => {
            return encode(
                api,
                &Body::Text { text: value.to_string(), stop_reason: "end_turn" },
                number,
                request,
            );
        }
    };
    let stream: String = events
        .iter()
        .map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()))
        .collect();
    http(200, "content-type: text/event-stream\r\n", &stream)
}

fn message(
    number: usize,
    request: &Value,
    block: Value,
    delta: Value,
    stop_reason: &str,
) -> Vec<Value> {
    let message = json!({
        "id": format!("msg_{number}"), "type": "message", "role": "assistant", "model": request["model"], "content": [],
        "usage": {"input_tokens": 100, "cache_read_input_tokens": 300, "output_tokens": 1},
    });
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": 50}}),
        json!({"type": "message_stop"}),
    ]
}

fn response(number: usize, item: Value) -> Vec<Value> {
    let id = format!("resp_{number}");
    let usage = json!({
        "input_tokens": 400, "input_tokens_details": {"cached_tokens": 300},
        "output_tokens": 50, "output_tokens_details": {"reasoning_tokens": 0}, "total_tokens": 450,
    });
    vec![
        json!({"type": "response.created", "response": {"id": id}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": id, "usage": usage}}),
    ]
}

fn candidate(part: Value) -> String {
    let event = json!({
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": 400, "cachedContentTokenCount": 300,
            "candidatesTokenCount": 50, "totalTokenCount": 450,
        },
    });
    http(200, "content-type: text/event-stream\r\n", &format!("data: {event}\n\n"))
}

fn usage_limit(api: Api, resets_at: u64) -> String {
    if api == Api::Responses {
        return failure(
            429,
            "",
            &json!({"type": "usage_limit_reached", "plan_type": "plus", "resets_at": resets_at}),
        );
    }
    let headers = [
        ("status", "rejected"),
        ("reset", &resets_at.to_string()),
        ("representative-claim", "five_hour"),
    ]
    .map(|(name, value)| format!("anthropic-ratelimit-unified-{name}: {value}\r\n"));
    failure(
        429,
        &(headers.concat() + "retry-after: 7200\r\n"),
        &json!({"type": "rate_limit_error", "message": "limit reached"}),
    )
}

fn failure(status: u16, headers: &str, error: &Value) -> String {
    http(
        status,
        &format!("content-type: application/json\r\n{headers}"),
        &json!({"type": "error", "error": error}).to_string(),
    )
}

pub(crate) fn http(status: u16, headers: &str, body: &str) -> String {
    format!(
        "HTTP/1.1 {status} Mock\r\n{headers}content-length: {}\r\nconnection: close\r\n\r\n{body}",
        body.len()
    )
}
