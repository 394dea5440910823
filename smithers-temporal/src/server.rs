//! Every call to Temporal.
//!
//! These are the client's plain calls. The SDK's worker would hold heartbeats back, and with them
//! progress and cancellation, and its retries would hide a server that is down.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use serde::Serialize;
use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::{Code, Request, Response, Status};
use temporalio_client::{Connection, ConnectionOptions};
use temporalio_common::envconfig::load_client_config_profile;
use temporalio_common::protos::temporal::api::activity::v1::activity_execution_outcome::Value;
use temporalio_common::protos::temporal::api::common::v1::{
    ActivityType, Payload, Payloads, RetryPolicy,
};
use temporalio_common::protos::temporal::api::enums::v1::{
    ActivityIdConflictPolicy, ActivityIdReusePolicy, TaskQueueKind, TaskQueueType, TimeoutType,
};
use temporalio_common::protos::temporal::api::failure::v1::failure::FailureInfo;
use temporalio_common::protos::temporal::api::failure::v1::{ApplicationFailureInfo, Failure};
use temporalio_common::protos::temporal::api::taskqueue::v1::TaskQueue;
use temporalio_common::protos::temporal::api::workflowservice::v1 as api;
use tokio::sync::OnceCell;
use tokio::time::timeout;

use crate::limits::{ACTIVITY_TIMEOUT, CALL_TIMEOUT, POLL_TIMEOUT, WATCH_INTERVAL};
use crate::message::{ACTIVITY_TYPE, ActivityInput, Page, random_name};

/// The variables among Temporal's settings that hold credentials.
pub(crate) const CREDENTIALS: &[&str] =
    &["TEMPORAL_API_KEY", "TEMPORAL_CODEC_AUTH", "TEMPORAL_TLS_CLIENT_KEY_DATA"];

/// A server, which is connected to when it is first needed.
pub(crate) struct Server {
    options: ConnectionOptions,
    namespace: String,
    connection: OnceCell<Connection>,
}

/// An activity to start.
pub(crate) struct Activity<'a> {
    pub id: &'a str,
    pub queue: &'a str,
    pub input: ActivityInput,
    pub lost_after: Duration,
    /// How long it may wait for a worker.
    pub claim_within: Option<Duration>,
}

/// What is known of an activity.
#[derive(Default)]
pub(crate) struct ActivityStatus {
    pub is_claimed: bool,
    pub page: Option<Page>,
    pub end: Option<ActivityEnd>,
    run_id: String,
    token: Vec<u8>,
}

pub(crate) enum ActivityEnd {
    /// No worker took it in time.
    Unclaimed,
    /// It has ended. The text is the reason to give if the worker has left no report.
    Closed(String),
    /// The server could not be asked.
    Unknown(anyhow::Error),
}

/// An activity that this worker has taken.
pub(crate) struct ActivityTask {
    pub id: String,
    pub input: Result<ActivityInput>,
    pub token: Vec<u8>,
}

/// The server's answer to a heartbeat.
#[derive(PartialEq)]
pub(crate) enum HeartbeatReply {
    Continue,
    Cancelled,
    /// The server has closed the activity, as it heard no heartbeat in time.
    TimedOut,
}

impl Server {
    /// Reads Temporal's settings from the environment and `temporal.toml`. `address` overrides
    /// theirs.
    pub fn new(address: Option<String>, identity: String) -> Result<Self> {
        let unusable = |error| anyhow!("Temporal's settings cannot be used: {error}");
        let mut profile = load_client_config_profile(Default::default(), None).map_err(unusable)?;
        profile.address = address.or(profile.address);
        let namespace = profile.namespace.clone().unwrap_or_else(|| "default".into());
        let mut options = ConnectionOptions::try_from(profile).map_err(unusable)?;
        options.identity = identity;
        Ok(Self { options, namespace, connection: OnceCell::new() })
    }

    pub fn address(&self) -> &str {
        self.options.target.authority()
    }

    async fn service(&self) -> Result<Box<dyn WorkflowService>> {
        let connect = async || -> Result<_> {
            Ok(timeout(CALL_TIMEOUT, Connection::connect(self.options.clone())).await??)
        };
        let connection = self.connection.get_or_try_init(connect).await.map_err(|error| {
            anyhow!(
                "the Temporal server at {} cannot be reached ({}); start it, or correct its \
                 address",
                self.address(),
                error.root_cause()
            )
        })?;
        Ok(connection.workflow_service())
    }

    /// The response, or an error that names the server.
    fn answer<T>(&self, answer: Result<Response<T>, Status>) -> Result<T> {
        answer.map(Response::into_inner).map_err(|status| {
            let address = self.address();
            let code = status.code();
            let message = status.message();
            let text =
                format!("a call to the Temporal server at {address} failed ({code:?}: {message})");
            anyhow::Error::new(status).context(text)
        })
    }

    /// Like [`answer`](Self::answer), but gives `None` for the refusal `code`.
    fn answer_unless<T>(
        &self,
        code: Code,
        answer: Result<Response<T>, Status>,
    ) -> Result<Option<T>> {
        match answer {
            Err(status) if status.code() == code => Ok(None),
            answer => self.answer(answer).map(Some),
        }
    }

    /// Starts an activity, unless one with its id is running or has ended.
    pub async fn start(&self, activity: &Activity<'_>) -> Result<()> {
        let request = api::StartActivityExecutionRequest {
            namespace: self.namespace.clone(),
            identity: self.options.identity.clone(),
            request_id: random_name(),
            activity_id: activity.id.into(),
            activity_type: Some(ActivityType { name: ACTIVITY_TYPE.into() }),
            task_queue: task_queue(activity.queue),
            schedule_to_start_timeout: activity.claim_within.map(TryInto::try_into).transpose()?,
            start_to_close_timeout: Some(ACTIVITY_TIMEOUT.try_into()?),
            heartbeat_timeout: Some(activity.lost_after.try_into()?),
            // Each try may be paid for, so only the engine makes another. Zero would mean no limit.
            retry_policy: Some(RetryPolicy { maximum_attempts: 1, ..Default::default() }),
            input: encode(&activity.input)?,
            id_reuse_policy: ActivityIdReusePolicy::RejectDuplicate.into(),
            id_conflict_policy: ActivityIdConflictPolicy::UseExisting.into(),
            ..Default::default()
        };
        let answer = self.service().await?.start_activity_execution(call(request)).await;
        self.answer_unless(Code::AlreadyExists, answer).map(drop)
    }

    /// The state of an activity, once it differs from `last` or a little time has passed.
    pub async fn watch(&self, id: &str, last: &ActivityStatus) -> Result<ActivityStatus> {
        let request = |long_poll_token| {
            call(api::DescribeActivityExecutionRequest {
                namespace: self.namespace.clone(),
                activity_id: id.into(),
                run_id: last.run_id.clone(),
                include_outcome: true,
                include_heartbeat_details: true,
                long_poll_token,
                ..Default::default()
            })
        };
        let mut service = self.service().await?;
        let change = service.describe_activity_execution(request(last.token.clone()));
        let answer = match timeout(WATCH_INTERVAL, change).await {
            Ok(Ok(answer)) if answer.get_ref().info.is_some() => Ok(answer),
            _ => service.describe_activity_execution(request(Vec::new())).await,
        };
        let Some(answer) = self.answer_unless(Code::NotFound, answer)? else {
            let end = Some(ActivityEnd::Closed("the Temporal server has no record of it".into()));
            return Ok(ActivityStatus { end, ..ActivityStatus::default() });
        };
        let info = answer.info.unwrap_or_default();
        let end = answer.outcome.map(|outcome| match outcome.value {
            Some(Value::Failure(failure)) => end_of(failure, &info.last_worker_identity),
            _ => ActivityEnd::Closed("its result is missing from the git remote".into()),
        });
        Ok(ActivityStatus {
            is_claimed: info.last_started_time.is_some(),
            page: info.heartbeat_details.and_then(|details| decode(details).ok()),
            end,
            run_id: answer.run_id,
            token: answer.long_poll_token,
        })
    }

    /// Asks an activity to stop.
    pub async fn cancel(&self, id: &str) -> Result<()> {
        let request = api::RequestCancelActivityExecutionRequest {
            namespace: self.namespace.clone(),
            identity: self.options.identity.clone(),
            // The server refuses a second request, unless it has the first one's id.
            request_id: "smithers".into(),
            activity_id: id.into(),
            ..Default::default()
        };
        match self.service().await?.request_cancel_activity_execution(call(request)).await {
            Err(status) if status.code() == Code::FailedPrecondition => Ok(()),
            answer => self.answer_unless(Code::NotFound, answer).map(drop),
        }
    }

    /// Whether any worker has asked `queue` for a step in the last few minutes.
    pub async fn is_served(&self, queue: &str) -> Result<bool> {
        let request = api::DescribeTaskQueueRequest {
            namespace: self.namespace.clone(),
            task_queue: task_queue(queue),
            task_queue_type: TaskQueueType::Activity.into(),
            ..Default::default()
        };
        let answer = self.service().await?.describe_task_queue(call(request)).await;
        Ok(!self.answer(answer)?.pollers.is_empty())
    }

    /// Takes the next activity, if one comes within a minute.
    pub async fn poll(&self, queue: &str) -> Result<Option<ActivityTask>> {
        let mut request = Request::new(api::PollActivityTaskQueueRequest {
            namespace: self.namespace.clone(),
            identity: self.options.identity.clone(),
            task_queue: task_queue(queue),
            ..Default::default()
        });
        request.set_timeout(POLL_TIMEOUT);
        let task = self.answer(self.service().await?.poll_activity_task_queue(request).await)?;
        let input = match task.activity_type.unwrap_or_default().name {
            name if name == ACTIVITY_TYPE => decode(task.input.unwrap_or_default()),
            name => {
                Err(anyhow!("it runs {ACTIVITY_TYPE}, not {name:?}; use one version on both sides"))
            }
        };
        if task.task_token.is_empty() {
            return Ok(None);
        }
        Ok(Some(ActivityTask { id: task.activity_id, input, token: task.task_token }))
    }

    pub async fn heartbeat(&self, token: &[u8], page: &Page) -> Result<HeartbeatReply> {
        let request = api::RecordActivityTaskHeartbeatRequest {
            namespace: self.namespace.clone(),
            identity: self.options.identity.clone(),
            task_token: token.into(),
            details: encode(page)?,
            ..Default::default()
        };
        let answer = self.service().await?.record_activity_task_heartbeat(call(request)).await;
        Ok(match self.answer_unless(Code::NotFound, answer)? {
            Some(answer) if answer.cancel_requested => HeartbeatReply::Cancelled,
            Some(_) => HeartbeatReply::Continue,
            None => HeartbeatReply::TimedOut,
        })
    }

    /// Ends an activity, with the reason if it has left no report. Says whether it was still open.
    pub async fn finish(&self, token: &[u8], fault: Option<&str>) -> Result<bool> {
        let mut service = self.service().await?;
        let namespace = self.namespace.clone();
        let identity = self.options.identity.clone();
        let task_token = token.into();
        let Some(message) = fault else {
            let request = api::RespondActivityTaskCompletedRequest {
                namespace,
                identity,
                task_token,
                result: encode(&())?,
                ..Default::default()
            };
            let answer = service.respond_activity_task_completed(call(request)).await;
            return Ok(self.answer_unless(Code::NotFound, answer)?.is_some());
        };
        let info = FailureInfo::ApplicationFailureInfo(ApplicationFailureInfo::default());
        let failure =
            Failure { message: message.into(), failure_info: Some(info), ..Default::default() };
        let request = api::RespondActivityTaskFailedRequest {
            namespace,
            identity,
            task_token,
            failure: Some(failure),
            ..Default::default()
        };
        let answer = service.respond_activity_task_failed(call(request)).await;
        Ok(self.answer_unless(Code::NotFound, answer)?.is_some())
    }
}

fn end_of(failure: Failure, worker: &str) -> ActivityEnd {
    ActivityEnd::Closed(match failure.failure_info {
        Some(FailureInfo::TimeoutFailureInfo(info)) => match info.timeout_type() {
            TimeoutType::ScheduleToStart => return ActivityEnd::Unclaimed,
            _ => format!("the worker {worker} was lost"),
        },
        Some(FailureInfo::ApplicationFailureInfo(_)) => {
            format!("the worker {worker} gave it up: {}", failure.message)
        }
        _ => format!("Temporal ended it: {}", failure.message),
    })
}

fn call<T>(message: T) -> Request<T> {
    let mut request = Request::new(message);
    request.set_timeout(CALL_TIMEOUT);
    request
}

fn task_queue(name: &str) -> Option<TaskQueue> {
    Some(TaskQueue { name: name.into(), kind: TaskQueueKind::Normal.into(), ..Default::default() })
}

fn encode(value: &impl Serialize) -> Result<Option<Payloads>> {
    let metadata = [("encoding".to_owned(), b"json/plain".to_vec())].into();
    let payload = Payload { metadata, data: serde_json::to_vec(value)?, ..Default::default() };
    Ok(Some(Payloads { payloads: vec![payload] }))
}

fn decode<T: serde::de::DeserializeOwned>(payloads: Payloads) -> Result<T> {
    Ok(serde_json::from_slice(&payloads.payloads.first().context("it has no input")?.data)?)
}
