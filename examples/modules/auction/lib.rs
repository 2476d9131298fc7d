//! A sealed-bid auction. Bidders commit to their bids, and reveal them once bidding has closed. The highest bid wins,
//! and of equal bids the one that was made first.
//!
//! Deploy it with the argument `ACCOUNT ASSET`. A bidder first makes a hold to that account, with it as the settler.
//! That deposit must cover the bid. It is no secret, so a bidder hides the bid by depositing more.
//!
//! | Operation                                         | Does                                                    |
//! |---------------------------------------------------|---------------------------------------------------------|
//! | `open ACCOUNT RESERVE BID_SECONDS REVEAL_SECONDS` | starts an auction that pays the caller's account        |
//! | `bid AUCTION COMMITMENT HOLD`                     | makes the caller's one bid, and takes its deposit       |
//! | `reveal AUCTION AMOUNT SALT`                      | reveals the caller's bid                                |
//! | `settle AUCTION`                                  | pays the seller, after the end. Anyone may send it.     |
//! | `refund AUCTION`                                  | returns the rest of the caller's deposit, after the end |
//! | `show AUCTION`                                    | gives its terms, or how it ended                        |
//! | `owed`, `withdraw ACCOUNT AMOUNT`                 | shows or takes what could not be paid to the caller     |
//!
//! A commitment is the SHA-256 of the text `AUCTION PARTY AMOUNT SALT`, where `PARTY` is the bidder's in lower-case
//! hexadecimal. So nobody can copy another's bid. The salt is a long random word, and is never used again.
//!
//! A bid that is not revealed loses the reserve price to the seller. Otherwise a bidder with many keys could bid many
//! amounts for nothing, and reveal only the lowest that wins.
//!
//! Each bidder takes its own refund, and no operation loops over the bids. So no number of bids can use up the fuel,
//! and nobody waits for another party.

#![no_std]

extern crate alloc;

use alloc::{format, string::String, string::ToString, vec::Vec};

use common::quorate::{self, Party, refuse};
use common::record::{Record, next_number};
use common::vault::{self, Vault};
use common::{record, require, words};

record! {
    struct Auction {
        number: u64,
        seller: Party,
        account: String,
        reserve: i128,
        bids_close: u64,
        ends: u64,
        bids: u64,
        revealed: u64,
        /// The best bid that has been revealed. Until there is one, these are nobody and zeros.
        winner: Party,
        winning_place: u64,
        price: i128,
        settled: bool,
    }
}

record! {
    struct Bid {
        /// It is 1 for the auction's first bid.
        place: u64,
        commitment: [u8; 32],
        account: String,
        deposit: i128,
        revealed: bool,
    }
}

#[unsafe(no_mangle)]
extern "C" fn on_deploy() {
    Vault::deploy();
}

#[unsafe(no_mangle)]
extern "C" fn call() {
    let (operation, caller) = (words::input(), quorate::caller().party);
    match words::split(&operation)[..] {
        ["open", account, reserve, bidding, revealing] => {
            open(caller, account, words::amount(reserve), words::period(bidding), words::period(revealing));
        }
        ["bid", number, commitment, hold] => Auction::find(number).bid(caller, words::digest(commitment), hold),
        ["reveal", number, amount, salt] => Auction::find(number).reveal(caller, words::amount(amount), salt),
        ["settle", number] => Auction::find(number).settle(),
        ["refund", number] => Auction::find(number).refund(caller),
        ["show", number] => quorate::output(Auction::find(number).describe()),
        ["owed"] => quorate::output(vault::owed(caller).to_string()),
        ["withdraw", account, amount] => Vault::get().withdraw(caller, account, words::amount(amount)),
        _ => refuse(
            "unknown_operation",
            "the operations are `open ACCOUNT RESERVE BID_SECONDS REVEAL_SECONDS`, `bid AUCTION COMMITMENT HOLD`, \
             `reveal AUCTION AMOUNT SALT`, `settle AUCTION`, `refund AUCTION`, `show AUCTION`, `owed` and \
             `withdraw ACCOUNT AMOUNT`",
        ),
    }
}

fn open(seller: Party, account: &str, reserve: i128, bidding: u64, revealing: u64) {
    vault::require_owner(seller, account);
    require(reserve > 0, "invalid", "the reserve price must be above zero");
    let bids_close = quorate::time() + bidding;
    let auction = Auction {
        number: next_number("auctions"),
        seller,
        account: account.into(),
        reserve,
        bids_close,
        ends: bids_close + revealing,
        bids: 0,
        revealed: 0,
        winner: Party::NOBODY,
        winning_place: 0,
        price: 0,
        settled: false,
    };
    auction.save(key(auction.number));
    quorate::output(auction.number.to_string());
}

fn key(number: u64) -> String {
    format!("auction/{number}")
}

impl Auction {
    fn find(number: &str) -> Self {
        Self::load(key(words::number(number))).unwrap_or_else(|| refuse("unknown_auction", "none has that number"))
    }

    fn bid_key(&self, bidder: Party) -> Vec<u8> {
        [&b"bid/"[..], &self.number.to_be_bytes(), &bidder.0].concat()
    }

    fn bid_of(&self, bidder: Party) -> Bid {
        Bid::load(self.bid_key(bidder)).unwrap_or_else(|| refuse("no_bid", "this party has no deposit in the auction"))
    }

    fn has_ended(&self) -> bool {
        quorate::time() >= self.ends
    }

    fn bid(mut self, bidder: Party, commitment: [u8; 32], hold: &str) {
        require(quorate::time() < self.bids_close, "too_late", "bidding has closed");
        require(bidder != self.seller, "own_auction", "the seller may not bid");
        require(Bid::load(self.bid_key(bidder)).is_none(), "already_bid", "a party has one bid in an auction");
        let leg = Vault::get().collect(hold);
        require(leg.amount >= self.reserve, "small_deposit", "the deposit must cover the reserve price");

        self.bids += 1;
        let bid = Bid { place: self.bids, commitment, account: leg.from, deposit: leg.amount, revealed: false };
        bid.save(self.bid_key(bidder));
        self.save(key(self.number));
    }

    fn reveal(mut self, bidder: Party, amount: i128, salt: &str) {
        require(quorate::time() >= self.bids_close, "too_early", "bidding is still open");
        require(!self.has_ended(), "too_late", "the auction has ended");
        let mut bid = self.bid_of(bidder);
        require(!bid.revealed, "already_revealed", "the bid has been revealed");
        let digest = quorate::sha256(format!("{} {bidder} {amount} {salt}", self.number));
        require(digest == bid.commitment, "wrong_bid", "that is not what this party committed to");
        let covered = (self.reserve..=bid.deposit).contains(&amount);
        require(covered, "invalid_bid", "a bid must be at least the reserve price, and at most its deposit");

        bid.revealed = true;
        bid.save(self.bid_key(bidder));
        self.revealed += 1;
        if amount > self.price || (amount == self.price && bid.place < self.winning_place) {
            (self.winner, self.winning_place, self.price) = (bidder, bid.place, amount);
        }
        self.save(key(self.number));
    }

    fn settle(mut self) {
        require(self.has_ended(), "too_early", "the auction has not ended");
        require(!self.settled, "already_settled", "the auction has been settled");
        self.settled = true;
        self.save(key(self.number));

        // Each part comes out of a different deposit, and all of those are in one account, so the sum fits.
        let proceeds = self.price + self.reserve * i128::from(self.bids - self.revealed);
        Vault::get().pay(self.seller, &self.account, proceeds, &format!("auction {}", self.number));
        let description = self.describe();
        quorate::emit(self.seller, &description);
        if self.revealed > 0 {
            quorate::emit(self.winner, &description);
        }
        quorate::output(description);
    }

    fn refund(self, bidder: Party) {
        require(self.has_ended(), "too_early", "the auction has not ended");
        let bid = self.bid_of(bidder);
        quorate::delete(self.bid_key(bidder));
        let kept = match (bid.revealed, bidder == self.winner) {
            (false, _) => self.reserve,
            (true, true) => self.price,
            (true, false) => 0,
        };
        let rest = bid.deposit - kept;
        Vault::get().pay(bidder, &bid.account, rest, &format!("auction {}", self.number));
        quorate::output(rest.to_string());
    }

    fn describe(&self) -> String {
        let Self { number, seller, reserve, bids_close, ends, winner, price, .. } = self;
        if !self.has_ended() {
            format!("auction {number} by {seller}: reserve {reserve}, bids until {bids_close}, reveals until {ends}")
        } else if self.revealed == 0 {
            format!("auction {number} ended with no winner")
        } else {
            format!("auction {number} won by {winner} for {price}")
        }
    }
}
