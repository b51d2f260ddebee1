//! The routes that the page calls. They belong to the page, which comes from the same binary.

use std::sync::Arc;

use anteroom_base::{RunId, Secret};
use anteroom_policy::network::HostRule;
use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use serde::Serialize;
use serde_json::json;

use super::approvals::{Desk, Sitting, Verdict};
use super::reply::{Refusal, Reply, reply};
use super::{Console, guard, held, history, page, runs};

const MAX_BODY: usize = 64 * 1024;

type Shared = State<Arc<Console>>;
type Seated = Extension<Arc<Sitting>>;

pub fn router(console: Arc<Console>) -> Router {
    let with_a_sitting = Router::new()
        .route("/api/overview", get(overview))
        .route("/api/prove", post(prove))
        .route("/api/approvals/{id}", post(answer))
        .route("/api/held/{id}", get(show).post(decide))
        .route("/api/runs/{id}/allow", post(allow))
        .route("/api/sessions", get(sessions))
        .route("/api/activity", get(activity))
        .route("/api/chain", get(chain))
        .route_layer(from_fn_with_state(console.clone(), guard::sitting));
    page::router()
        .route("/api/enter", post(enter))
        .merge(with_a_sitting)
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .layer(from_fn_with_state(console.clone(), guard::own_origin))
        .with_state(console)
}

async fn enter(State(console): Shared, Json(token): Json<String>) -> Reply {
    Ok(Json(
        json!({ "key": console.entrance.enter(&token).ok_or_else(Refusal::no_link)? }),
    ))
}

/// All that may wait for the person.
#[derive(Serialize)]
struct Overview {
    desk: Desk,
    held: Vec<held::Entry>,
    runs: Vec<runs::Run>,
    /// What could not be read, or needs a command. The rest is shown all the same.
    notices: Vec<String>,
}

async fn overview(State(console): Shared, Extension(sitting): Seated) -> Reply {
    reply(move || {
        let dirs = &console.dirs;
        let mut notices = Vec::new();
        let desk = sitting.desk(dirs, &mut notices);
        let held = console.held.list(dirs, &mut notices);
        let runs = console.runs.list(dirs, &mut notices);
        Ok(Overview {
            desk,
            held,
            runs,
            notices,
        })
    })
    .await
}

async fn prove(
    State(console): Shared,
    Extension(sitting): Seated,
    Json(passphrase): Json<String>,
) -> Reply {
    reply(move || sitting.prove(&console.dirs, &Secret::new(passphrase))).await
}

async fn answer(
    State(console): Shared,
    Extension(sitting): Seated,
    Path(id): Path<String>,
    Json(verdict): Json<Verdict>,
) -> Reply {
    reply(move || sitting.answer(&console.dirs, &id, verdict)).await
}

async fn show(State(console): Shared, Path(id): Path<String>) -> Reply {
    reply(move || console.held.show(&console.dirs, &id)).await
}

async fn decide(
    State(console): Shared,
    Path(id): Path<String>,
    Json(decision): Json<held::Decision>,
) -> Reply {
    reply(move || console.held.decide(&console.dirs, &id, decision)).await
}

async fn allow(
    State(console): Shared,
    Path(run): Path<RunId>,
    Json(host): Json<HostRule>,
) -> Reply {
    reply(move || runs::allow(&console.dirs, &run, host)).await
}

async fn sessions(State(console): Shared) -> Reply {
    reply(move || console.history.sessions(&console.dirs)).await
}

async fn activity(State(console): Shared, Query(filter): Query<history::Filter>) -> Reply {
    reply(move || console.history.activity(&console.dirs, &filter)).await
}

async fn chain(State(console): Shared) -> Reply {
    reply(move || console.history.chain(&console.dirs)).await
}
