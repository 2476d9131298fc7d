//! etcd's errors. Its clients match on their text, so that is kept to the letter.

use quorate_app::etcd;
use quorate_client::Error;
use tonic::{Code, Status};

pub const COMPACTED: &str = "etcdserver: mvcc: required revision has been compacted";
pub const FUTURE_REVISION: &str = "etcdserver: mvcc: required revision is a future revision";

pub fn invalid(what: &str) -> Status {
    Status::invalid_argument(format!("etcdserver: {what}"))
}

pub fn is_compacted(status: &Status) -> bool {
    status.message() == COMPACTED
}

pub fn status_of(error: Error) -> Status {
    let denied = || Status::permission_denied("etcdserver: permission denied");
    let no_space = || Status::resource_exhausted("etcdserver: mvcc: database space exceeded");
    match &error {
        _ if error.needs_upgrade() => {
            Status::failed_precondition("etcd needs version 2 of the cluster's rules: quorate admin upgrade")
        }
        Error::Rejected(why) => match why.code() {
            etcd::COMPACTED => Status::out_of_range(COMPACTED),
            etcd::FUTURE_REVISION => Status::out_of_range(FUTURE_REVISION),
            etcd::KEY_NOT_FOUND => invalid("key not found"),
            etcd::LEASE_NOT_FOUND => Status::not_found("etcdserver: requested lease not found"),
            etcd::LEASE_EXISTS => Status::failed_precondition("etcdserver: lease already exists"),
            etcd::TTL_TOO_LARGE => Status::out_of_range("etcdserver: too large lease TTL"),
            etcd::IMPORTING => Status::unavailable(why.reason()),
            "permission_denied" => denied(),
            "disk_full" => no_space(),
            "invalid" => Status::invalid_argument(why.reason()),
            _ => Status::failed_precondition(why.reason()),
        },
        Error::UnknownKey => denied(),
        Error::DiskFull(_) => no_space(),
        Error::AllowanceSpent(_) => Status::resource_exhausted(error.to_string()),
        Error::TooLarge(_) => invalid("request is too large"),
        _ if error.is_outage() => Status::unavailable("etcdserver: request timed out"),
        _ => Status::unknown(error.to_string()),
    }
}

/// For the JSON form.
pub fn http_status(code: Code) -> u16 {
    match code {
        Code::InvalidArgument | Code::OutOfRange => 400,
        Code::PermissionDenied => 403,
        Code::NotFound => 404,
        Code::FailedPrecondition => 412,
        Code::ResourceExhausted => 429,
        Code::Unimplemented => 501,
        Code::Unavailable => 503,
        _ => 500,
    }
}
