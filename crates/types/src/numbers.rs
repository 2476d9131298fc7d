//! Numbers that must not be taken for each other. Each is encoded and printed as a plain number.

use std::fmt;
use std::ops::{Add, AddAssign, Sub, SubAssign};

use borsh::{BorshDeserialize, BorshSerialize};

macro_rules! number {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, BorshSerialize, BorshDeserialize)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub u64);

        impl $name {
            pub const MAX: Self = Self(u64::MAX);
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&self.0, f)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    };
}

/// A number that only goes up by one.
macro_rules! counter {
    ($(#[$doc:meta])* $name:ident) => {
        number! { $(#[$doc])* $name }

        impl $name {
            pub const FIRST: Self = Self(0);

            #[must_use]
            pub fn next(self) -> Self {
                Self(self.0 + 1)
            }

            /// The first is its own.
            #[must_use]
            pub fn previous(self) -> Self {
                Self(self.0.saturating_sub(1))
            }
        }
    };
}

/// A point on a line. A plain distance moves it, and two of them differ by one, but they cannot be added.
macro_rules! position {
    ($(#[$doc:meta])* $name:ident) => {
        number! { $(#[$doc])* $name }

        impl $name {
            pub const ZERO: Self = Self(0);

            #[must_use]
            pub fn saturating_add(self, distance: u64) -> Self {
                Self(self.0.saturating_add(distance))
            }

            #[must_use]
            pub fn saturating_sub(self, distance: u64) -> Self {
                Self(self.0.saturating_sub(distance))
            }

            /// How far this is past the other, and zero if it is not.
            pub fn since(self, earlier: Self) -> u64 {
                self.0.saturating_sub(earlier.0)
            }

            pub fn abs_diff(self, other: Self) -> u64 {
                self.0.abs_diff(other.0)
            }

            /// For stored keys, which then sort as the numbers do.
            pub fn to_be_bytes(self) -> [u8; 8] {
                self.0.to_be_bytes()
            }

            pub fn from_be_bytes(bytes: [u8; 8]) -> Self {
                Self(u64::from_be_bytes(bytes))
            }
        }

        impl Add<u64> for $name {
            type Output = Self;

            fn add(self, distance: u64) -> Self {
                Self(self.0 + distance)
            }
        }

        impl Sub<u64> for $name {
            type Output = Self;

            fn sub(self, distance: u64) -> Self {
                Self(self.0 - distance)
            }
        }

        impl Sub for $name {
            type Output = u64;

            fn sub(self, earlier: Self) -> u64 {
                self.0 - earlier.0
            }
        }

        impl AddAssign<u64> for $name {
            fn add_assign(&mut self, distance: u64) {
                self.0 += distance;
            }
        }

        impl SubAssign<u64> for $name {
            fn sub_assign(&mut self, distance: u64) {
                self.0 -= distance;
            }
        }
    };
}

counter! {
    /// A period of one membership and mode. The genesis starts the first.
    Epoch
}

counter! {
    /// A period of one leader. Paxos calls it a ballot.
    View
}

position! {
    /// A block's place in the chain, and the consensus slot that decides it. The genesis is height 0.
    Height
}

position! {
    /// A reading of a wall clock, in milliseconds since the Unix epoch.
    Timestamp
}

impl Height {
    /// Each height from this one to the last, both included.
    pub fn through(self, last: Self) -> impl DoubleEndedIterator<Item = Self> + Clone {
        (self.0..=last.0).map(Self)
    }

    pub fn is_multiple_of(self, interval: u64) -> bool {
        self.0.is_multiple_of(interval)
    }
}

impl std::str::FromStr for Height {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

impl Timestamp {
    /// This moment on a clock that is so many milliseconds ahead.
    #[must_use]
    pub fn saturating_add_signed(self, offset: i64) -> Self {
        Self(self.0.saturating_add_signed(offset))
    }

    #[must_use]
    pub fn saturating_sub_signed(self, offset: i64) -> Self {
        Self(self.0.saturating_sub_signed(offset))
    }
}
