//! Reads a CSV file as a spreadsheet or a person saves it.

use std::collections::BTreeMap;

use unicode_normalization::UnicodeNormalization;

use crate::render::quoted;

/// The columns that each kind of file must have, and those that it may.
const TRANSFERS: (&[&str], &[&str]) = (&["id", "from", "to", "amount"], &["memo", "asset"]);
const ACCOUNTS: (&[&str], &[&str]) = (&["name", "asset"], &["owner", "overdraft"]);
const DELIMITERS: [u8; 3] = *b",;\t";
const MAX_TITLE_ROWS: usize = 50;
pub const MAX_ROWS: usize = 1_000_000;

/// Each bad line's number, and the first thing that is wrong with it.
pub type Flaws = BTreeMap<usize, String>;

pub struct Sheet {
    pub has_transfers: bool,
    pub rows: Vec<Row>,
    pub flaws: Flaws,
    pub ignored_columns: Vec<String>,
    /// The first line on which the cell after the amount could be the rest of it.
    pub doubtful_line: Option<usize>,
    header: Vec<String>,
}

pub struct Row {
    pub line: usize,
    cells: csv::StringRecord,
}

fn tidy(cell: &str) -> &str {
    cell.trim_matches(|it: char| it.is_whitespace() || it == '\u{feff}')
}

/// Those that are not empty, each with the text that it was read from.
fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = (Row, &str)> {
    let mut reader =
        csv::ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(text.as_bytes());
    let (mut start, mut line) = (0, 1);
    let all = std::iter::from_fn(move || {
        let mut cells = csv::StringRecord::new();
        reader.read_record(&mut cells).expect("any text is some CSV").then_some(())?;
        let whole = &text[std::mem::replace(&mut start, reader.position().byte() as usize)..start];
        let raw = whole.trim_start_matches('\n');
        let row = Row { line: line + whole.len() - raw.len(), cells };
        line += whole.matches('\n').count();
        Some((row, raw))
    });
    all.filter(|(row, _)| row.cells.iter().any(|cell| !tidy(cell).is_empty()))
}

impl Sheet {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        // An id whose accents are saved another way would pay again.
        let text = String::from_iter(text.replace("\r\n", "\n").replace('\r', "\n").nfc());
        if let Some(place) = text.find(['\u{fffd}', '\0']).filter(|_| is_malformed || text.contains('\0')) {
            let line = 1 + text[..place].matches('\n').count();
            return Err(format!("line {line} is not UTF-8 text: save the file as \"CSV UTF-8\""));
        }
        let has_all = |header: &[String], names: &[&str]| names.iter().all(|name| header.iter().any(|it| it == name));
        let headers = DELIMITERS.into_iter().flat_map(|delimiter| {
            let header = move |(row, _): (Row, _)| {
                (
                    row.line,
                    delimiter,
                    Vec::from_iter(row.cells.iter().map(|cell| tidy(tidy(cell).trim_matches('"')).to_lowercase())),
                )
            };
            rows(&text, delimiter).take(MAX_TITLE_ROWS + 1).map(header)
        });
        let found = headers.filter(|(.., it)| has_all(it, TRANSFERS.0) || has_all(it, ACCOUNTS.0)).min();
        let (header_line, delimiter, header) = found.ok_or(
            "it has no header with the columns id, from, to and amount, for transfers, or name and asset, for accounts",
        )?;
        // A file of transfers with a misspelt column must not be taken for one of accounts.
        let has_transfers = has_all(&header, TRANSFERS.0);
        if let Some(stray) =
            header.iter().find(|it| !has_transfers && ["from", "to", "amount", "balance"].contains(&&it[..]))
        {
            return Err(format!(
                "it has the column {stray}, but not all of id, from, to and amount; accounts open empty"
            ));
        }
        let (required, optional) = if has_transfers { TRANSFERS } else { ACCOUNTS };
        let is_known = |name: &&String| required.contains(&&name[..]) || optional.contains(&&name[..]);
        if let Some(twice) =
            header.iter().filter(is_known).find(|name| header.iter().filter(|it| it == name).count() > 1)
        {
            return Err(format!("its header has the column {twice} twice"));
        }
        let ignored_columns = header.iter().filter(|name| !name.is_empty() && !is_known(name)).map(quoted).collect();
        let mut sheet =
            Self { has_transfers, rows: Vec::new(), flaws: Flaws::new(), ignored_columns, doubtful_line: None, header };
        for (row, raw) in rows(&text, delimiter).skip_while(|(row, _)| row.line <= header_line) {
            match sheet.flaw_in(&row, raw, required) {
                Some(flaw) => drop(sheet.flaws.insert(row.line, flaw)),
                None => sheet.rows.push(row),
            }
            if sheet.rows.len() + sheet.flaws.len() > MAX_ROWS {
                return Err(format!("it exceeds the limit of {MAX_ROWS} rows"));
            }
        }
        if delimiter == b',' {
            sheet.flag_split_amounts();
        }
        Ok(sheet)
    }

    fn flaw_in(&self, row: &Row, raw: &str, required: &[&str]) -> Option<String> {
        let is_quoted = |cell: &str| raw.contains(&format!("\"{}\"", cell.replace('"', "\"\"")));
        if row.cells.iter().any(|cell| cell.contains('\n') && !is_quoted(cell)) {
            return Some("a quote is not closed, so the next lines would become part of this one".into());
        }
        let is_stray = |(place, cell): &(usize, &str)| {
            !tidy(cell).is_empty() && self.header.get(*place).is_none_or(String::is_empty)
        };
        if let Some((_, cell)) = row.cells.iter().enumerate().find(is_stray) {
            return Some(format!(
                "the cell {} is under no column; quote a cell that has the separator in it",
                quoted(cell)
            ));
        }
        required.iter().find(|name| self.cell(row, name).is_empty()).map(|name| format!("it has no {name}"))
    }

    /// Where rows differ in their number of cells, `1,000` could as well be one amount as an amount and a memo.
    fn flag_split_amounts(&mut self) {
        let Some(place) = self.header.iter().position(|name| name == "amount") else { return };
        let may_go_on = |row: &Row| {
            let cell = row.cells.get(place + 1).unwrap_or_default();
            let (whole, fraction) = cell.split_once('.').unwrap_or((cell, ""));
            (1..=3).contains(&whole.len()) && [whole, fraction].concat().bytes().all(|it| it.is_ascii_digit())
        };
        if self.rows.iter().any(|row| row.cells.len() != self.header.len()) {
            let flaw = "its amount may go on after the comma; give every row as many cells as the header";
            self.flaws.extend(self.rows.extract_if(.., |row| may_go_on(row)).map(|row| (row.line, flaw.into())));
        }
        self.doubtful_line = self.rows.iter().find(|row| may_go_on(row)).map(|row| row.line);
    }

    /// Empty if there is no such column.
    pub fn cell<'a>(&self, row: &'a Row, column: &str) -> &'a str {
        self.header.iter().position(|name| name == column).and_then(|place| row.cells.get(place)).map_or("", tidy)
    }
}
