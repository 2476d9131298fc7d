//! The ledger's operations.

use quorate_app::ledger::{
    self, Account, AccountPage, AccountState, Asset, Cursor, Details, Event, Moment, NewAccount, Period, Position, Ref,
    Registration, Standing, Statement, StatementPage, Status, Step, Transfer,
};
use quorate_types::crypto::PublicKey;
use quorate_types::message::ModuleName;

use super::{Access, Operation, typed};

impl Operation<()> {
    /// Opens a ledger account. Its name must be new.
    pub fn open_account(account: NewAccount) -> Self {
        typed(ledger::ID, Access::Write, ledger::Op::Open(account))
    }

    /// Closes one of this party's empty accounts. An admin or the asset's issuer freezes one, or opens it again.
    pub fn set_account_state(name: impl Into<String>, state: AccountState) -> Self {
        typed(ledger::ID, Access::Write, ledger::Op::SetState { name: name.into(), state })
    }

    /// Registers an asset, or changes its issuer or cap, for an admin who needs no other's approval.
    pub fn register_asset(name: impl Into<String>, registration: Registration) -> Self {
        typed(ledger::ID, Access::Write, ledger::Op::Register { name: name.into(), registration })
    }

    /// Names the module that must approve each transfer of an asset, or none. It is for a registered asset's issuer, or
    /// an admin who needs no other's approval.
    pub fn set_rule(asset: impl Into<String>, rule: Option<ModuleName>) -> Self {
        typed(ledger::ID, Access::Write, ledger::Op::SetRule { asset: asset.into(), rule })
    }
}

impl Operation<Vec<String>> {
    /// Keeps a prefix of account names for a party, or frees it, for an admin who needs no other's approval.
    ///
    /// It gives up to ten accounts under it that other parties have already.
    pub fn reserve_prefix(prefix: impl Into<String>, party: Option<PublicKey>) -> Self {
        typed(ledger::ID, Access::Write, ledger::Op::Reserve { prefix: prefix.into(), party })
    }
}

impl Operation<Standing> {
    /// Moves or reserves money. Repeating it, at any later time, moves nothing, and says where it stands.
    pub fn transfer(transfer: Transfer) -> Self {
        typed(ledger::ID, Access::Write, ledger::Op::Transfer(transfer))
    }

    /// Moves what one of this party's holds has reserved.
    pub fn post_hold(id: impl Into<String>) -> Self {
        typed(ledger::ID, Access::Write, ledger::Op::Post { id: id.into() })
    }

    /// Frees what one of this party's holds has reserved.
    pub fn void_hold(id: impl Into<String>) -> Self {
        typed(ledger::ID, Access::Write, ledger::Op::Void { id: id.into() })
    }

    /// Accepts, posts or voids any party's hold or offer that this party may. Repeating it changes nothing.
    pub fn settle(transfer: Ref, step: Step) -> Self {
        typed(ledger::ID, Access::Write, ledger::Op::Settle { transfer, step })
    }
}

impl Operation<Account> {
    /// Reads a ledger account, with its balance.
    pub fn account(name: impl Into<String>) -> Self {
        Self {
            may_lapse: Some(|account| account.held > 0),
            ..typed(ledger::ID, Access::Read, ledger::Op::Account { name: name.into() })
        }
    }
}

impl Operation<(Transfer, Standing)> {
    /// Looks up one of this party's own transfers.
    pub fn find_transfer(id: impl Into<String>) -> Self {
        let find = typed(ledger::ID, Access::Read, ledger::Op::Find { id: id.into() });
        Self { may_lapse: Some(|(_, standing)| standing.status == Status::Held), ..find }
    }
}

impl Operation<ledger::Payee> {
    /// Reads the asset and the owner of any account, even one whose balance this key may not see.
    pub fn payee(name: impl Into<String>) -> Self {
        typed(ledger::ID, Access::Read, ledger::Op::Payee { name: name.into() })
    }
}

impl Operation<Statement> {
    /// Up to `limit` transfers, newest first, from a page's `next` on. The limit is at most 1,000.
    pub fn history(account: impl Into<String>, from: Option<Cursor>, limit: u32) -> Self {
        typed(ledger::ID, Access::Read, ledger::Op::History { name: account.into(), from, limit })
    }
}

impl Operation<Details> {
    /// Looks up any transfer that this party has a part in.
    pub fn transfer_by_ref(transfer: Ref) -> Self {
        typed(ledger::ID, Access::Read, ledger::Op::Show(transfer))
    }
}

impl Operation<Asset> {
    /// Reads what is registered of an asset.
    pub fn asset(name: impl Into<String>) -> Self {
        typed(ledger::ID, Access::Read, ledger::Op::Asset { name: name.into() })
    }
}

impl Operation<AccountPage> {
    /// Lists up to `limit` accounts that start with `prefix`, from `from` on, with their balances at a moment.
    pub fn accounts(prefix: impl Into<String>, from: impl Into<String>, at: Moment, limit: u32) -> Self {
        typed(ledger::ID, Access::Read, ledger::Op::Accounts { prefix: prefix.into(), from: from.into(), at, limit })
    }
}

impl Operation<StatementPage> {
    /// Up to `limit` of an account's entries in a period, oldest first, from a page's `next` on.
    pub fn statement(account: impl Into<String>, period: Period, from: Option<Position>, limit: u32) -> Self {
        typed(ledger::ID, Access::Read, ledger::Op::Statement { name: account.into(), period, from, limit })
    }
}

impl Operation<Vec<Event>> {
    /// Up to `limit` of this party's ledger events, from this number on. An auditor may name another party.
    pub fn events(party: Option<PublicKey>, from: u64, limit: u32) -> Self {
        typed(ledger::ID, Access::Read, ledger::Op::Events { party, from, limit })
    }
}

impl Operation<bool> {
    /// Gives whether just this account exists already, or the refusal that opening it would get. It opens nothing.
    pub fn check_account(account: NewAccount) -> Self {
        typed(ledger::ID, Access::Read, ledger::Op::CheckOpen(account))
    }
}
