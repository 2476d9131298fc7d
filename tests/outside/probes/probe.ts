// Calls each function of the AssemblyScript SDK. It takes the place of the template's counter, and answers as the other
// probes do.

import * as quorate from "./quorate";
import { Amount, bytes, hex, Leg, orRefuse, outputText, text } from "./quorate";

function caller(): string {
  const caller = quorate.caller();
  return `${caller.party} ${i32(caller.isAdmin)} ${i32(caller.mayReadBlocks)}`;
}

function describe(leg: Leg): string {
  return `${leg.step} ${hex(leg.amount.toBytes())} ${leg.payer} ${leg.payee} ${leg.asset} ${leg.from} ${leg.to}`;
}

function amount(digits: string): Amount {
  return Amount.fromBytes(assert(quorate.parseHex(digits, 16)));
}

export function on_deploy(): void {
  quorate.put(bytes("deployed"), bytes(`${text(quorate.input())} ${caller()}`));
}

export function on_timer(): void {
  quorate.put(bytes(`fired/${text(quorate.input())}`), bytes(caller()));
}

export function approve(): void {
  quorate.put(bytes("approved"), bytes(describe(Leg.fromInput())));
}

export function call(): void {
  const words = text(quorate.input()).split(" ");
  const verb = words[0];
  if (verb === "echo") {
    quorate.output(bytes(words[1]));
    outputText(words[2]);
  } else if (verb === "refuse") {
    quorate.put(bytes("refused"), bytes(""));
    quorate.refuse(words[1], words[2]);
  } else if (verb === "log") {
    quorate.log(words[1]);
  } else if (verb === "caller") {
    outputText(caller());
  } else if (verb === "party") {
    outputText(quorate.partyOf(assert(quorate.parseHex(words[1], 32))).toString());
  } else if (verb === "self") {
    assert(quorate.moduleParty().equals(quorate.moduleParty()));
    assert(!quorate.moduleParty().equals(quorate.caller().party));
    outputText(quorate.moduleParty().toString());
  } else if (verb === "clock") {
    outputText(`${quorate.height()} ${quorate.time()} ${quorate.date()}`);
  } else if (verb === "put") {
    quorate.put(bytes(words[1]), bytes(words[2]));
  } else if (verb === "get") {
    const value = quorate.get(bytes(words[1]));
    quorate.output(value ? value : bytes("none"));
  } else if (verb === "delete") {
    quorate.remove(bytes(words[1]));
  } else if (verb === "keys") {
    let key = quorate.next(bytes(words[1]));
    while (key && text(key).startsWith(words[1])) {
      outputText(`${text(key)};`);
      key = quorate.after(key);
    }
  } else if (verb === "emit") {
    outputText(quorate.emit(quorate.caller().party, bytes(words[1])).toString());
  } else if (verb === "timer") {
    const at = quorate.time() + i64.parse(words[2]);
    quorate.setTimer(at, bytes(words[1]));
    quorate.putI64(bytes(words[1]), at);
  } else if (verb === "cancel") {
    quorate.cancelTimer(quorate.getI64(bytes(words[1]), 0), bytes(words[1]));
  } else if (verb === "sha256") {
    outputText(hex(quorate.sha256(bytes(words[1]))));
  } else if (verb === "open") {
    orRefuse(quorate.openAccount(words[1], words[2]));
  } else if (verb === "balance") {
    outputText(hex(orRefuse(quorate.balance(words[1])).toBytes()));
  } else if (verb === "owner") {
    outputText(orRefuse(quorate.owner(words[1])).toString());
  } else if (verb === "pay") {
    orRefuse(quorate.pay(words[1], words[2], Amount.fromI64(i64.parse(words[3])), "memo"));
  } else if (verb === "collect") {
    outputText(describe(orRefuse(quorate.collect(words[1]))));
  } else if (verb === "allocate") {
    const first = new Uint8Array(i32.parse(words[1])).fill(1);
    const second = new Uint8Array(first.length).fill(2);
    outputText(hex(quorate.sha256(first)) + hex(quorate.sha256(second)));
  } else if (verb === "plus") {
    outputText(amount(words[1]).plus(amount(words[2])).toString());
  } else if (verb === "minus") {
    outputText(amount(words[1]).minus(amount(words[2])).toString());
  } else if (verb === "compare") {
    outputText(amount(words[1]).compare(amount(words[2])).toString());
  } else if (verb === "narrow") {
    outputText(amount(words[1]).toI64().toString());
  } else {
    throw new Error("no such probe");
  }
}
