//! An append-only log. A record is the operation itself: it lives in its block and changes no state.

use quorate_types::message::AppId;

use crate::{Application, Context, Rejection};

pub const ID: AppId = 2;

pub struct Log;

impl Application for Log {
    fn execute(&self, _record: &[u8], _context: &mut Context<'_>) -> Result<Vec<u8>, Rejection> {
        Ok(Vec::new())
    }
}
