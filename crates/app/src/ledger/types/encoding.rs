//! The values that version 1 has too. Each takes its **short** form, which is that version's, whenever that says
//! everything. So a plain transfer and its receipt are the same under both versions. The long form begins with a
//! length that no short one can have.

use std::io::{Read, Result, Write};

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_types::codec;

use super::{Account, Amount, Entry, Leg, Metadata, NewAccount, Standing, Statement, Status, Transfer};

const LONG: [u8; 4] = [u8::MAX; 4];
/// In place of the status. The amount follows the time.
const POSTED_IN_PART: u8 = 5;

fn fits(amount: Amount) -> bool {
    i64::try_from(amount).is_ok()
}

fn read<T: BorshDeserialize>(reader: &mut impl Read) -> Result<T> {
    T::deserialize_reader(reader)
}

fn read_short_amount(reader: &mut impl Read) -> Result<Amount> {
    read::<i64>(reader).map(Amount::from)
}

fn read_text(length: u32, reader: &mut impl Read) -> Result<String> {
    read(&mut length.to_le_bytes().as_slice().chain(reader))
}

fn read_list<T, R: Read>(count: u32, reader: &mut R, item: impl Fn(&mut R) -> Result<T>) -> Result<Vec<T>> {
    (0..count).map(|_| item(reader)).collect()
}

/// Gives a type both forms, from its `is_short`, `write_short` and `read_short`, and the fields of its long form.
/// Each short form starts with a length, which `read_short` is given.
macro_rules! two_forms {
    ($type:ident { $($field:ident),* }) => {
        impl BorshSerialize for $type {
            fn serialize<W: Write>(&self, writer: &mut W) -> Result<()> {
                if self.is_short() { self.write_short(writer) } else { (LONG, $(&self.$field),*).serialize(writer) }
            }
        }

        impl BorshDeserialize for $type {
            fn deserialize_reader<R: Read>(reader: &mut R) -> Result<Self> {
                let start: [u8; 4] = read(reader)?;
                if start != LONG {
                    return Self::read_short(u32::from_le_bytes(start), reader);
                }
                let value = Self { $($field: read(reader)?),* };
                if value.is_short() { Err(codec::refuse("a value is not in its shortest form")) } else { Ok(value) }
            }
        }
    };
}

two_forms!(NewAccount { name, asset, owner, overdraft, metadata });
two_forms!(Account { asset, owner, overdraft, balance, held });
two_forms!(Transfer { id, legs, memo, hold, settler, offer, reverses, metadata });
two_forms!(Statement { entries, next });

impl NewAccount {
    pub(super) fn is_short(&self) -> bool {
        self.metadata.is_empty()
    }

    fn write_short(&self, writer: &mut impl Write) -> Result<()> {
        (&self.name, &self.asset, self.owner, self.overdraft).serialize(writer)
    }

    fn read_short(length: u32, reader: &mut impl Read) -> Result<Self> {
        let (name, (asset, owner, overdraft)) = (read_text(length, reader)?, read(reader)?);
        Ok(Self { name, asset, owner, overdraft, metadata: Metadata::new() })
    }
}

impl Account {
    fn is_short(&self) -> bool {
        fits(self.balance) && fits(self.held)
    }

    fn write_short(&self, writer: &mut impl Write) -> Result<()> {
        (&self.asset, self.owner, self.overdraft, self.balance as i64, self.held as i64).serialize(writer)
    }

    fn read_short(length: u32, reader: &mut impl Read) -> Result<Self> {
        let (asset, (owner, overdraft)) = (read_text(length, reader)?, read(reader)?);
        Ok(Self { asset, owner, overdraft, balance: read_short_amount(reader)?, held: read_short_amount(reader)? })
    }
}

impl Transfer {
    pub(super) fn is_short(&self) -> bool {
        let is_plain = self.settler.is_none() && self.offer.is_none() && self.reverses.is_none();
        is_plain && self.metadata.is_empty() && self.legs.iter().all(|leg| fits(leg.amount))
    }

    fn write_short(&self, writer: &mut impl Write) -> Result<()> {
        (&self.id, self.legs.len() as u32).serialize(writer)?;
        self.legs.iter().try_for_each(|leg| (&leg.from, &leg.to, leg.amount as i64).serialize(writer))?;
        (&self.memo, self.hold).serialize(writer)
    }

    fn read_short(length: u32, reader: &mut impl Read) -> Result<Self> {
        let id = read_text(length, reader)?;
        let legs = read_list(read(reader)?, reader, |it| {
            Ok(Leg { from: read(it)?, to: read(it)?, amount: read_short_amount(it)? })
        })?;
        Ok(Self { legs, memo: read(reader)?, hold: read(reader)?, ..Self::new(id) })
    }
}

impl Statement {
    fn is_short(&self) -> bool {
        self.entries.iter().all(|entry| fits(entry.balance))
    }

    fn write_short(&self, writer: &mut impl Write) -> Result<()> {
        (self.entries.len() as u32).serialize(writer)?;
        for Entry { sender, transfer, posted, balance } in &self.entries {
            (sender, transfer, posted, *balance as i64).serialize(writer)?;
        }
        self.next.serialize(writer)
    }

    fn read_short(length: u32, reader: &mut impl Read) -> Result<Self> {
        let entries = read_list(length, reader, |it| {
            Ok(Entry { sender: read(it)?, transfer: read(it)?, posted: read(it)?, balance: read_short_amount(it)? })
        })?;
        Ok(Self { entries, next: read(reader)? })
    }
}

impl BorshSerialize for Standing {
    fn serialize<W: Write>(&self, writer: &mut W) -> Result<()> {
        match self.part {
            Some(part) => (POSTED_IN_PART, self.height, self.time, part).serialize(writer),
            None => (self.status, self.height, self.time).serialize(writer),
        }
    }
}

impl BorshDeserialize for Standing {
    fn deserialize_reader<R: Read>(reader: &mut R) -> Result<Self> {
        let (tag, height, time) = read(reader)?;
        match tag {
            POSTED_IN_PART => Ok(Self { status: Status::Posted, height, time, part: Some(read(reader)?) }),
            _ => Ok(Self { status: read(&mut [tag].as_slice())?, height, time, part: None }),
        }
    }
}
