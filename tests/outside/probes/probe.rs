//! Calls each function of the Rust SDK. It replaces the template's counter, and answers as the other probes do.

#![no_std]

extern crate alloc;

mod quorate;

use alloc::{format, string::String, vec, vec::Vec};

use quorate::{Leg, OrRefuse, hex, output};

fn input() -> String {
    String::from_utf8(quorate::input()).unwrap()
}

fn number(word: &str) -> i64 {
    quorate::parse_i64(word.as_bytes()).unwrap()
}

fn caller() -> String {
    let caller = quorate::caller();
    format!("{} {} {}", caller.party, u8::from(caller.is_admin), u8::from(caller.may_read_blocks))
}

fn describe(Leg { step, amount, payer, payee, asset, from, to }: Leg) -> String {
    format!("{} {} {payer} {payee} {asset} {from} {to}", step as u8, hex(&amount.to_le_bytes()))
}

#[unsafe(no_mangle)]
extern "C" fn on_deploy() {
    quorate::put("deployed", format!("{} {}", input(), caller()));
}

#[unsafe(no_mangle)]
extern "C" fn on_timer() {
    quorate::put(format!("fired/{}", input()), caller());
}

#[unsafe(no_mangle)]
extern "C" fn approve() {
    quorate::put("approved", describe(Leg::from_input()));
}

#[unsafe(no_mangle)]
extern "C" fn call() {
    match input().split(' ').collect::<Vec<_>>()[..] {
        ["echo", first, second] => {
            output(first);
            output(second);
        }
        ["refuse", code, reason] => {
            quorate::put("refused", "");
            quorate::refuse(code, reason);
        }
        ["log", text] => quorate::log(text),
        ["caller"] => output(caller()),
        ["party", key] => output(hex(&quorate::party_of(&quorate::parse_hex(key).unwrap()).0)),
        ["self"] => output(hex(&quorate::module_party().0)),
        ["clock"] => output(format!("{} {} {}", quorate::height(), quorate::time(), quorate::date())),
        ["put", key, value] => quorate::put(key, value),
        ["get", key] => output(quorate::get(key).unwrap_or("none".into())),
        ["delete", key] => quorate::delete(key),
        ["keys", prefix] => quorate::keys(prefix.as_bytes()).for_each(|key| output([&key[..], b";"].concat())),
        ["emit", data] => quorate::output_i64(quorate::emit(quorate::caller().party, data) as i64),
        ["timer", key, delay] => {
            let at = quorate::time() + number(delay) as u64;
            quorate::set_timer(at, key);
            quorate::put(key, at.to_le_bytes());
        }
        ["cancel", key] => quorate::cancel_timer(u64::from_le_bytes(quorate::get_array(key).unwrap()), key),
        ["sha256", text] => output(hex(&quorate::sha256(text))),
        ["open", name, asset] => quorate::open_account(name, asset).or_refuse(),
        ["balance", name] => output(hex(&quorate::balance(name).or_refuse().to_le_bytes())),
        ["owner", name] => output(hex(&quorate::owner(name).or_refuse().0)),
        ["pay", from, to, amount] => quorate::pay(from, to, number(amount).into(), "memo").or_refuse(),
        ["collect", id] => output(describe(quorate::collect(id).or_refuse())),
        ["allocate", size] => {
            let blocks = [1_u8, 2].map(|byte| core::hint::black_box(vec![byte; number(size) as usize]));
            blocks.iter().for_each(|block| output(hex(&quorate::sha256(block))));
        }
        _ => panic!("no such probe"),
    }
}
