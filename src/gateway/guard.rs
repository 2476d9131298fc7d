//! Decides who may use the gateway's key, and bounds what one request may cost.

use std::str::FromStr;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use headers::authorization::{Basic, Bearer};
use headers::{Authorization, HeaderMapExt};
use quorate_types::limits::MIB;
use tower_http::cors::CorsLayer;

use super::problem::Problem;
use super::{Gateway, MAX_REQUESTS, QUEUE_TIME, Shared, page};

const MAX_BODY_BYTES: usize = 4 * MIB;
const BODY_TIME: Duration = Duration::from_secs(30);
/// Or a browser would ask again before nearly every call.
const PREFLIGHT_LIFETIME: Duration = Duration::from_secs(600);
const TOKEN_LENGTHS: std::ops::RangeInclusive<usize> = 16..=1024;

const PAGE: &str = "/page/";

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; \
                      form-action 'self'; frame-ancestors 'none'; base-uri 'none'";
const ALWAYS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
    (header::REFERRER_POLICY, "same-origin"),
];

/// A digest, since those compare in constant time.
pub struct Token(blake3::Hash);

impl Token {
    pub fn new(text: &str) -> Result<Self, &'static str> {
        match text.trim() {
            token if TOKEN_LENGTHS.contains(&token.len()) && token.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Ok(Self(blake3::hash(token.as_bytes())))
            }
            _ => Err("a token is 16 to 1,024 ASCII characters with no space; `openssl rand -hex 32` makes one"),
        }
    }

    /// It opens the page and nothing else, since a link ends up in logs and histories.
    pub fn page_path(&self) -> String {
        format!("{PAGE}{}/", hex::encode(&blake3::derive_key("quorate gateway page", self.0.as_bytes())[..16]))
    }

    fn opens(&self, path: &str) -> bool {
        let own = self.page_path();
        path.get(..own.len()).is_some_and(|start| blake3::hash(start.as_bytes()) == blake3::hash(own.as_bytes()))
    }

    /// A browser can only send it as a password.
    fn is_in(&self, headers: &HeaderMap) -> bool {
        let matches = |text: &str| blake3::hash(text.as_bytes()) == self.0;
        headers.typed_get::<Authorization<Bearer>>().is_some_and(|bearer| matches(bearer.token()))
            || headers.typed_get::<Authorization<Basic>>().is_some_and(|basic| matches(basic.password()))
    }
}

/// A site, as a browser names it.
#[derive(Clone)]
pub struct Origin(HeaderValue);

impl FromStr for Origin {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let uri: Uri = text.trim().to_ascii_lowercase().parse().ok()?;
            let (scheme, host) = (uri.scheme_str()?, uri.host().filter(|host| !host.contains('*'))?);
            let usual = [("http", 80), ("https", 443)].into_iter().find(|&(known, _)| known == scheme)?.1;
            let port = match uri.authority()?.as_str().strip_prefix(host)? {
                "" => usual,
                rest => rest.strip_prefix(':')?.parse::<u16>().ok()?,
            };
            let port = if port == usual { String::new() } else { format!(":{port}") };
            (uri.path() == "/" && uri.query().is_none()).then(|| format!("{scheme}://{host}{port}").parse().ok())?
        };
        parse().map(Self).ok_or("an origin is one site with no path, such as https://shop.example")
    }
}

pub fn cors(origins: &[Origin]) -> CorsLayer {
    let ours = ["idempotency-key", "last-event-id"].map(HeaderName::from_static);
    CorsLayer::new()
        .allow_origin(Vec::from_iter(origins.iter().map(|origin| origin.0.clone())))
        .allow_methods([Method::GET, Method::PUT, Method::POST, Method::DELETE])
        .allow_headers([[header::AUTHORIZATION, header::CONTENT_TYPE], ours].concat())
        .expose_headers([header::RETRY_AFTER])
        .max_age(PREFLIGHT_LIFETIME)
}

/// A browser adds a saved password by itself, so only a bearer token shows that the page knows it.
fn is_from_an_allowed_site(headers: &HeaderMap, origins: &[Origin]) -> bool {
    origins.iter().any(|origin| headers.get(header::ORIGIN) == Some(&origin.0))
        && headers.typed_get::<Authorization<Bearer>>().is_some()
}

pub async fn guard(State(gateway): State<Shared>, request: Request, next: Next) -> Response {
    // The browser would hold the page's own refresh up behind a prompt, so the page asks instead.
    let is_refresh = request.uri().path().ends_with("/panel");
    let response = admit(&gateway, request, next).await.unwrap_or_else(IntoResponse::into_response);
    let challenge = (response.status() == StatusCode::UNAUTHORIZED && !is_refresh)
        .then_some([(header::WWW_AUTHENTICATE, "Basic realm=\"quorate\"")]);
    (ALWAYS, challenge, response).into_response()
}

async fn admit(gateway: &Gateway, request: Request, next: Next) -> Result<Response, Problem> {
    if is_from_another_site(&request) && !is_from_an_allowed_site(request.headers(), &gateway.origins) {
        return Err(Problem::of("cross_site", "another site's page may not use this gateway"));
    }
    if !gateway.token.is_in(request.headers()) && !gateway.token.opens(request.uri().path()) {
        let cause = "send the token, as `Authorization: Bearer TOKEN`";
        return Err(Problem::of("bad_token", cause));
    }
    let busy =
        |_| Problem::of("busy", format!("{MAX_REQUESTS} requests are under way, and no place came free in time"));
    let _place = tokio::time::timeout(QUEUE_TIME, gateway.requests.acquire()).await.map_err(busy)?;
    let (head, body) = request.into_parts();
    let slow = |_| Problem::new(StatusCode::REQUEST_TIMEOUT, "bad_request", "the body did not arrive within 30 s");
    let body = tokio::time::timeout(BODY_TIME, read_body(body)).await.map_err(slow)??;
    Ok(Problem::normalise(next.run(Request::from_parts(head, body.into())).await).await)
}

/// It reads an oversized body to its end, since a client that is still sending would not see the answer.
async fn read_body(body: Body) -> Result<Vec<u8>, Problem> {
    let (mut chunks, mut whole) = (body.into_data_stream(), Some(Vec::new()));
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(Problem::bad_request)?;
        whole = whole.filter(|whole| whole.len() + chunk.len() <= MAX_BODY_BYTES);
        whole.iter_mut().for_each(|whole| whole.extend_from_slice(&chunk));
    }
    let mut whole =
        whole.ok_or_else(|| Problem::of("too_large", format!("a body is at most {} MiB", MAX_BODY_BYTES / MIB)))?;
    // Editors add this mark to saved JSON.
    if whole.starts_with("\u{feff}".as_bytes()) {
        whole.drain(..3);
    }
    Ok(whole)
}

fn is_from_another_site(request: &Request) -> bool {
    let text = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let path = request.uri().path();
    let is_page = page::LINKABLE.contains(&path) || (path.starts_with(PAGE) && path.ends_with('/'));
    let follows_a_link = request.method() == Method::GET && is_page && text("sec-fetch-dest") == Some("document");
    match text("sec-fetch-site") {
        Some(site) => !matches!(site, "same-origin" | "none") && !follows_a_link,
        None => text("origin").is_some_and(|origin| {
            origin.split_once("://").map(|(_, host)| host) != Some(text("host").unwrap_or_default())
        }),
    }
}
