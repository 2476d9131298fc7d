//! Takes a module's file in parts, and validates it. Each admin has one upload, which a deployment takes over.

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_app::State;
use quorate_app::modules::registry::{StoredFile, table};
use quorate_types::crypto::{Digest, PublicKey};
use quorate_types::limits::{COMPILED_BYTES_PER_MILLI, MAX_MODULE_BYTES, MODULE_PART_BYTES};
use quorate_types::message::{ModulePart, Rejection};
use quorate_types::{Timestamp, codec};

use super::access::table_key;
use super::overlay::Overlay;
use super::{BlockContext, Executor, must_be_ordered};

/// Within the system's keys.
const TABLE: u8 = 20;
/// For each byte of a file.
const VALIDATION_WORK: usize = 8;

#[derive(BorshSerialize, BorshDeserialize)]
pub(super) struct Upload {
    pub file: StoredFile,
    received: u32,
    /// Once it is whole and valid: when it may be deployed, which is always in a later block.
    pub ready: Option<Timestamp>,
}

impl Upload {
    pub fn all(state: &mut Overlay<'_>) -> Vec<Self> {
        table(state, &table_key(TABLE, &[]))
    }

    fn key(&self) -> Vec<u8> {
        table_key(TABLE, &self.file.origin.0.0)
    }

    /// Its parts stay.
    pub fn take(self, state: &mut Overlay<'_>) -> StoredFile {
        state.set(&self.key(), None);
        self.file
    }
}

impl Executor {
    /// A file that fails is dropped, so that each validation takes a whole upload.
    pub(super) fn upload(
        &self,
        context: &mut BlockContext<'_>,
        admin: &PublicKey,
        part: ModulePart,
    ) -> Result<(), Rejection> {
        if !context.is_ordered {
            return Err(must_be_ordered());
        }
        let Some(mut upload) = self.add_part(context, admin, part).inspect_err(|_| context.state.undo_operation())?
        else {
            return Ok(());
        };
        context.changed_modules = true;
        let state = &mut context.state;
        if upload.received == upload.file.parts() {
            if let Err(why) = self.validate(state, &upload.file) {
                upload.take(state).delete(state);
                return Err(why);
            }
            let wait = upload.file.size.div_ceil(COMPILED_BYTES_PER_MILLI as u32);
            upload.ready = Some(context.time.saturating_add(wait.into()));
        }
        state.set(&upload.key(), Some(codec::encode(&upload)));
        Ok(())
    }

    /// `None` if the whole file is there already.
    fn add_part(
        &self,
        context: &mut BlockContext<'_>,
        admin: &PublicKey,
        part: ModulePart,
    ) -> Result<Option<Upload>, Rejection> {
        let (ModulePart { digest, size, index, bytes }, state) = (part, &mut context.state);
        if !(1..=MAX_MODULE_BYTES).contains(&(size as usize)) {
            return Err(Rejection::invalid(format_args!("a module is from 1 to {MAX_MODULE_BYTES} bytes, not {size}")));
        }
        let own = state.load::<Upload>(&table_key(TABLE, &admin.0));
        let mut upload = match own.filter(|own| (own.file.digest, own.file.size) == (digest, size)) {
            Some(own) if index < own.received && own.ready.is_some() => return Ok(None),
            Some(own) if index == own.received && own.ready.is_none() => own,
            _ if index == 0 => {
                let is_over = |Upload { file: StoredFile { origin: (by, _), .. }, .. }: &Upload| {
                    by == admin || !self.access.is_admin(by)
                };
                Upload::all(state).into_iter().filter(is_over).for_each(|old| old.take(state).delete(state));
                Upload { file: StoredFile { digest, size, origin: (*admin, context.height) }, received: 0, ready: None }
            }
            _ => return Err(Rejection::invalid("that part is out of order, or this admin has begun another upload")),
        };
        if bytes.len() != MODULE_PART_BYTES.min(size as usize - index as usize * MODULE_PART_BYTES) {
            return Err(Rejection::invalid(format_args!("each part but the last is {MODULE_PART_BYTES} bytes")));
        }
        state.set(&upload.file.part_key(index), Some(bytes));
        upload.received += 1;
        Ok(Some(upload))
    }

    fn validate(&self, state: &mut Overlay<'_>, file: &StoredFile) -> Result<(), Rejection> {
        let bytes = file.read(state);
        state.count_work(VALIDATION_WORK * bytes.len());
        if Digest::sha256(&bytes) != file.digest {
            return Err(Rejection::invalid("the parts do not have the digest that they were sent with"));
        }
        match self.engine(state).map(|engine| engine.validate(&bytes)) {
            Some(Ok(())) => Ok(()),
            _ => Err(Rejection::new("invalid_module", "the file breaks the rules for a module")),
        }
    }
}
