//! Quorate's SDK for modules: safe functions over the `quorate_v1` interface, an allocator, and a panic handler.
//!
//! A module exports these, each as `#[unsafe(no_mangle)] extern "C" fn call() { .. }`. Only `call` is required.
//!
//! | Export      | Runs                                               | Its [`input`]               |
//! |-------------|----------------------------------------------------|-----------------------------|
//! | `call`      | for each operation                                 | the operation               |
//! | `on_deploy` | as the admins deploy or upgrade the module         | the proposal's `--argument` |
//! | `on_timer`  | when a timer is due                                | the timer's key             |
//! | `approve`   | for each leg in an asset that has it as its rule   | see [`Leg::from_input`]     |

// Few modules use all of it, and the linker drops the rest.
#![allow(dead_code)]

use alloc::{string::String, vec::Vec};
use core::{fmt, iter};

mod host {
    #[link(wasm_import_module = "quorate_v1")]
    unsafe extern "C" {
        pub fn input(out: *mut u8, room: usize) -> isize;
        pub fn output(bytes: *const u8, n: usize);
        pub fn refuse(code: *const u8, n: usize, reason: *const u8, n: usize) -> !;
        pub fn log(text: *const u8, n: usize);
        pub fn caller(key_out: *mut [u8; 32]) -> u32;
        pub fn party_of(key: *const [u8; 32], key_out: *mut [u8; 32]);
        pub fn module_party(key_out: *mut [u8; 32]);
        pub safe fn height() -> u64;
        pub safe fn time() -> u64;
        pub safe fn date() -> u64;
        pub fn get(key: *const u8, n: usize, out: *mut u8, room: usize) -> isize;
        pub fn put(key: *const u8, n: usize, value: *const u8, n: usize);
        pub fn delete(key: *const u8, n: usize);
        pub fn next(from: *const u8, n: usize, out: *mut u8, room: usize) -> isize;
        pub fn emit(key: *const [u8; 32], data: *const u8, n: usize) -> u64;
        pub fn set_timer(at: u64, key: *const u8, n: usize);
        pub fn cancel_timer(at: u64, key: *const u8, n: usize);
        pub fn sha256(bytes: *const u8, n: usize, digest_out: *mut [u8; 32]);
        pub fn open_account(name: *const u8, n: usize, asset: *const u8, n: usize) -> i32;
        pub fn balance(name: *const u8, n: usize, amount_out: *mut i128) -> i32;
        pub fn owner(name: *const u8, n: usize, key_out: *mut [u8; 32]) -> i32;
        pub fn pay(
            from: *const u8,
            n: usize,
            to: *const u8,
            n: usize,
            amount: *const i128,
            memo: *const u8,
            n: usize,
        ) -> i32;
        pub fn collect(id: *const u8, n: usize, out: *mut u8, room: usize) -> isize;
        pub fn refusal(out: *mut u8, room: usize) -> isize;
    }
}

/// Calls an import that takes `out, room`. If the answer needs over `room` bytes, it calls it again.
#[inline(always)]
fn fetch(room: usize, import: impl Fn(*mut u8, usize) -> isize) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(room);
    let length = usize::try_from(import(bytes.as_mut_ptr(), room)).ok()?;
    if length > room {
        bytes = Vec::with_capacity(length);
        import(bytes.as_mut_ptr(), length);
    }
    // SAFETY: the host has written that many bytes.
    unsafe { bytes.set_len(length) };
    Some(bytes)
}

/// Enough for most inputs, keys and values.
const USUAL_ROOM: usize = 256;

// The operation

/// The operation, or whatever else this export is given.
pub fn input() -> Vec<u8> {
    fetch(USUAL_ROOM, |out, room| unsafe { host::input(out, room) }).unwrap_or_default()
}

/// Adds to the result.
pub fn output(bytes: impl AsRef<[u8]>) {
    let bytes = bytes.as_ref();
    unsafe { host::output(bytes.as_ptr(), bytes.len()) }
}

/// Ends the operation, and undoes all that it did. A code is 1 to 64 of `a-z`, `0-9` and `_`.
pub fn refuse(code: &str, reason: &str) -> ! {
    unsafe { host::refuse(code.as_ptr(), code.len(), reason.as_ptr(), reason.len()) }
}

/// Shows a line in `quorate module run`. A cluster drops it.
pub fn log(text: &str) {
    unsafe { host::log(text.as_ptr(), text.len()) }
}

/// The block's number.
pub fn height() -> u64 {
    host::height()
}

/// Milliseconds that never go back. Use it for whatever expires.
pub fn time() -> u64 {
    host::time()
}

/// Milliseconds since the Unix epoch.
pub fn date() -> u64 {
    host::date()
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> [u8; 32] {
    let (bytes, mut digest) = (bytes.as_ref(), [0; 32]);
    unsafe { host::sha256(bytes.as_ptr(), bytes.len(), &mut digest) };
    digest
}

// Parties

/// Whoever owns accounts and sends operations. It stays the same when its keys are replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Party(pub [u8; 32]);

impl Party {
    /// The caller of `on_deploy` and `on_timer`.
    pub const NOBODY: Self = Self([0; 32]);
}

impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&hex(&self.0))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Caller {
    pub party: Party,
    /// It has the authority of a threshold of the admins.
    pub is_admin: bool,
    pub may_read_blocks: bool,
}

pub fn caller() -> Caller {
    let mut party = Party::NOBODY;
    let flags = unsafe { host::caller(&mut party.0) };
    Caller { party, is_admin: flags & 1 != 0, may_read_blocks: flags & 2 != 0 }
}

/// The party that a key acts for. Store that, whenever an operation names an owner.
pub fn party_of(key: &[u8; 32]) -> Party {
    let mut party = Party::NOBODY;
    unsafe { host::party_of(key, &mut party.0) };
    party
}

/// The party that owns this module's accounts.
pub fn module_party() -> Party {
    let mut party = Party::NOBODY;
    unsafe { host::module_party(&mut party.0) };
    party
}

// State

pub fn get(key: impl AsRef<[u8]>) -> Option<Vec<u8>> {
    let key = key.as_ref();
    fetch(USUAL_ROOM, |out, room| unsafe { host::get(key.as_ptr(), key.len(), out, room) })
}

/// Reads a value of a fixed size, such as a number. It panics if the value has another size.
pub fn get_array<const N: usize>(key: impl AsRef<[u8]>) -> Option<[u8; N]> {
    let (key, mut value) = (key.as_ref(), [0; N]);
    let length = usize::try_from(unsafe { host::get(key.as_ptr(), key.len(), value.as_mut_ptr(), N) }).ok()?;
    assert!(length == N, "the stored value has another size");
    Some(value)
}

pub fn put(key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
    let (key, value) = (key.as_ref(), value.as_ref());
    unsafe { host::put(key.as_ptr(), key.len(), value.as_ptr(), value.len()) }
}

pub fn delete(key: impl AsRef<[u8]>) {
    let key = key.as_ref();
    unsafe { host::delete(key.as_ptr(), key.len()) }
}

/// The first key that is not before `from`.
pub fn next(from: impl AsRef<[u8]>) -> Option<Vec<u8>> {
    let from = from.as_ref();
    fetch(USUAL_ROOM, |out, room| unsafe { host::next(from.as_ptr(), from.len(), out, room) })
}

/// The keys that start with `prefix`, in order. Each is looked up as it is needed, and costs fuel.
pub fn keys(prefix: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let mut from = prefix.to_vec();
    iter::from_fn(move || {
        let key = next(&from).filter(|key| key.starts_with(prefix))?;
        from.clone_from(&key);
        from.push(0);
        Some(key)
    })
}

// Events and timers

/// Tells a party something, and gives the event's number.
pub fn emit(party: Party, data: impl AsRef<[u8]>) -> u64 {
    let data = data.as_ref();
    unsafe { host::emit(&party.0, data.as_ptr(), data.len()) }
}

/// Has `on_timer` run once with this key, when [`time`] reaches `at`. It may run late, so check the state there.
pub fn set_timer(at: u64, key: impl AsRef<[u8]>) {
    let key = key.as_ref();
    unsafe { host::set_timer(at, key.as_ptr(), key.len()) }
}

pub fn cancel_timer(at: u64, key: impl AsRef<[u8]>) {
    let key = key.as_ref();
    unsafe { host::cancel_timer(at, key.as_ptr(), key.len()) }
}

// Money. These act in the ledger as the module's party, and `approve` may call none of them.

/// Why the ledger refused. It has changed nothing, and the operation may go on.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub code: String,
    pub reason: String,
}

impl Refusal {
    fn last() -> Self {
        let bytes = fetch(USUAL_ROOM, |out, room| unsafe { host::refusal(out, room) }).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let (code, reason) = text.split_once(' ').unwrap_or((&text, ""));
        Self { code: code.into(), reason: reason.into() }
    }

    fn check(status: i32) -> Result<(), Self> {
        if status < 0 { Err(Self::last()) } else { Ok(()) }
    }
}

pub trait OrRefuse<T> {
    /// Gives the value, or refuses the whole operation with the ledger's code and reason.
    fn or_refuse(self) -> T;
}

impl<T> OrRefuse<T> for Result<T, Refusal> {
    fn or_refuse(self) -> T {
        self.unwrap_or_else(|refusal| refuse(&refusal.code, &refusal.reason))
    }
}

/// Opens an account of the module's, unless it has just that one already.
pub fn open_account(name: &str, asset: &str) -> Result<(), Refusal> {
    Refusal::check(unsafe { host::open_account(name.as_ptr(), name.len(), asset.as_ptr(), asset.len()) })
}

/// The balance of an account of the module's.
pub fn balance(account: &str) -> Result<i128, Refusal> {
    let mut amount = 0;
    Refusal::check(unsafe { host::balance(account.as_ptr(), account.len(), &mut amount) })?;
    Ok(amount)
}

/// The party that owns any account.
pub fn owner(account: &str) -> Result<Party, Refusal> {
    let mut party = Party::NOBODY;
    Refusal::check(unsafe { host::owner(account.as_ptr(), account.len(), &mut party.0) })?;
    Ok(party)
}

/// Pays from an account of the module's.
pub fn pay(from: &str, to: &str, amount: i128, memo: &str) -> Result<(), Refusal> {
    Refusal::check(unsafe {
        host::pay(from.as_ptr(), from.len(), to.as_ptr(), to.len(), &amount, memo.as_ptr(), memo.len())
    })
}

/// Posts the caller's hold with this id. The caller chose its amount and which of the module's accounts it pays, so
/// check the leg.
pub fn collect(id: &str) -> Result<Leg, Refusal> {
    // Any leg fits, so the hold is posted only once.
    let leg = fetch(Leg::MAX_BYTES, |out, room| unsafe { host::collect(id.as_ptr(), id.len(), out, room) });
    leg.map(|bytes| Leg::decode(&bytes).expect("the host gives a leg")).ok_or_else(Refusal::last)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// The money moves now.
    Pay = 0,
    /// A hold or an offer reserves the money. It may never move.
    Reserve = 1,
    /// Money that was reserved moves now.
    PayReserved = 2,
}

/// An amount that goes from one account to another.
#[derive(Clone, Debug)]
pub struct Leg {
    pub step: Step,
    pub amount: i128,
    /// The owner of `from`.
    pub payer: Party,
    /// The owner of `to`.
    pub payee: Party,
    pub asset: String,
    pub from: String,
    pub to: String,
}

impl Leg {
    const MAX_BYTES: usize = 477;

    /// The leg that `approve` is asked about.
    pub fn from_input() -> Self {
        Self::decode(&input()).expect("only `approve` is given a leg")
    }

    fn decode(mut bytes: &[u8]) -> Option<Self> {
        fn array<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
            bytes.split_off(..N)?.try_into().ok()
        }
        fn text(bytes: &mut &[u8]) -> Option<String> {
            let length = usize::from_le_bytes(array(bytes)?);
            str::from_utf8(bytes.split_off(..length)?).ok().map(String::from)
        }
        let bytes = &mut bytes;
        Some(Self {
            step: match array(bytes)? {
                [0] => Step::Pay,
                [1] => Step::Reserve,
                [2] => Step::PayReserved,
                _ => return None,
            },
            amount: i128::from_le_bytes(array(bytes)?),
            payer: Party(array(bytes)?),
            payee: Party(array(bytes)?),
            asset: text(bytes)?,
            from: text(bytes)?,
            to: text(bytes)?,
        })
    }
}

// Text. `format!` and `str::parse` work too, and cost more fuel.

/// Reads decimal digits, which may follow a minus sign.
pub fn parse_i64(text: &[u8]) -> Option<i64> {
    let (negative, digits) = match text {
        [] | [b'-'] => return None,
        [b'-', digits @ ..] => (true, digits),
        digits => (false, digits),
    };
    let mut size = 0_u64;
    for digit in digits {
        let digit = digit.wrapping_sub(b'0');
        if digit > 9 || size > i64::MAX as u64 / 10 {
            return None;
        }
        // It cannot wrap, and a checked product is slow in WebAssembly.
        size = size.wrapping_mul(10).wrapping_add(digit.into());
    }
    if negative { 0_i64.checked_sub_unsigned(size) } else { size.try_into().ok() }
}

/// Adds a number to the result, in decimal.
pub fn output_i64(number: i64) {
    // Filled from the end, so the byte before the digits is the sign.
    let mut text = [b'-'; 20];
    let (mut start, mut rest) = (text.len(), number.unsigned_abs());
    while start > 1 {
        start -= 1;
        text[start] = b'0' + (rest % 10) as u8;
        rest /= 10;
        if rest == 0 {
            break;
        }
    }
    output(&text[start - usize::from(number < 0)..]);
}

pub fn hex(bytes: &[u8]) -> String {
    let digit = |value: u8| char::from(b"0123456789abcdef"[usize::from(value)]);
    bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]).collect()
}

/// Reads exactly `N` bytes in hexadecimal, such as a key or a digest.
pub fn parse_hex<const N: usize>(text: impl AsRef<[u8]>) -> Option<[u8; N]> {
    let (text, mut bytes) = (text.as_ref(), [0; N]);
    if text.len() != 2 * N {
        return None;
    }
    for (index, &digit) in text.iter().enumerate() {
        bytes[index / 2] = bytes[index / 2] << 4 | char::from(digit).to_digit(16)? as u8;
    }
    Some(bytes)
}

mod runtime {
    use alloc::format;
    use core::alloc::{GlobalAlloc, Layout};
    use core::arch::wasm32;
    use core::{cell::Cell, panic::PanicInfo, ptr};

    const PAGE: usize = 65_536;

    unsafe extern "C" {
        /// The linker puts these after the stack and the constants, and at the end of the first memory.
        static mut __heap_base: u8;
        static mut __heap_end: u8;
    }

    /// Hands out memory in order, and never frees any, since each run starts afresh.
    struct Bump {
        next: Cell<*mut u8>,
        end: Cell<*mut u8>,
    }

    // SAFETY: a module has one thread.
    unsafe impl Sync for Bump {}

    #[global_allocator]
    static HEAP: Bump = Bump { next: Cell::new(&raw mut __heap_base), end: Cell::new(&raw mut __heap_end) };

    impl Bump {
        #[cold]
        fn grow_to(&self, end: usize) -> bool {
            let pages = end.div_ceil(PAGE);
            let grown = wasm32::memory_grow::<0>(pages.saturating_sub(wasm32::memory_size::<0>())) != usize::MAX;
            if grown {
                self.end.set(self.end.get().with_addr(pages * PAGE));
            }
            grown
        }
    }

    // SAFETY: each block is aligned, is within the memory, and starts after the one before.
    unsafe impl GlobalAlloc for Bump {
        #[inline]
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            // Nothing wraps: memory is far smaller than 2 GiB, and a layout is at most that, with its padding.
            let mask = layout.align().wrapping_sub(1);
            let start = self.next.get().map_addr(|next| next.wrapping_add(mask) & !mask);
            let end = start.wrapping_add(layout.size());
            if end > self.end.get() && !self.grow_to(end.addr()) {
                return ptr::null_mut();
            }
            self.next.set(end);
            start
        }

        #[inline]
        unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
    }

    #[panic_handler]
    fn panic(info: &PanicInfo) -> ! {
        match info.location() {
            Some(place) => super::log(&format!("panicked at {place}: {}", info.message())),
            None => super::log(&format!("panicked: {}", info.message())),
        }
        wasm32::unreachable()
    }
}
