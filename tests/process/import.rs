//! `ledger import`.

use serde_json::json;

use crate::lab::{Lab, Ran};
use crate::ledger::bank;

async fn import(lab: &Lab, contents: impl AsRef<[u8]>, flags: &[&str]) -> Ran {
    std::fs::write(lab.scratch("rows.csv"), contents).unwrap();
    lab.cli(&[&["ledger", "import", &lab.file("rows.csv"), "--json"], flags].concat()).await
}

async fn balance(lab: &Lab, name: &str) -> String {
    lab.cli(&["ledger", "balance", name]).await.text().trim().into()
}

fn counts(ran: &Ran) -> serde_json::Value {
    ran.text();
    json!([ran.json()["new"], ran.json()["sent"], ran.json()["already"]])
}

#[tokio::test]
async fn a_file_gives_the_same_transfers_however_it_was_saved_and_pays_only_once() {
    let lab = bank().await;
    let accounts = "Name,Asset\nbob,EUR\ncarol,EUR\n";
    assert_eq!(counts(&import(&lab, accounts, &[]).await), json!([2, 2, 0]));
    assert_eq!(counts(&import(&lab, accounts, &[]).await), json!([0, 0, 2]));
    // The second row spends what the first brings in.
    let clean = "id,from,to,amount,memo\n1,alice,bob,60,\"Zoë, rent; May\"\n2,bob,carol,50,\n";
    assert_eq!(counts(&import(&lab, clean, &["--dry-run"]).await), json!([2, 0, 0]));
    assert_eq!(balance(&lab, "alice").await, "100");
    assert_eq!(counts(&import(&lab, clean, &[]).await), json!([2, 2, 0]));

    let tabs = "ID\tFrom\tTo\tAmount\tMemo\r\n1\talice\tbob\t60\tZoë, rent; May\r\n2\tbob\tcarol\t50\t\r\n";
    let saved: [Vec<u8>; 6] = [
        clean.replace('ë', "e\u{308}").into(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into(),
        clean.trim_end().replace('\n', "\r").into(),
        "sep=;\nPayments, May;;;;;\n;;;;;\n;Amount;FROM;To ;Id;Memo\n;60;alice;bob;1;\"Zoë, rent; May\"\n\n;50;bob;carol;2;\n;;;;;\n".into(),
        "id, from, to, amount, memo\n1, alice, bob, 60,\"Zoë, rent; May\"\n2, bob, carol, 50\n".into(),
        format!("\u{feff}{tabs}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for contents in saved {
        assert_eq!(counts(&import(&lab, &contents, &[]).await), json!([0, 0, 2]), "{}", contents.escape_ascii());
    }
    assert_eq!([balance(&lab, "bob").await, balance(&lab, "carol").await], ["10", "50"]);
}

#[tokio::test]
async fn every_bad_row_is_named_and_nothing_is_sent() {
    let lab = bank().await;
    lab.cli(&["ledger", "transfer", "alice", "mint", "999", "--id", "spent"]).await.fails(1, &["no overdraft"]);
    let rows = [
        ("1,alice,mint,60", ""),
        ("1,alice,mint,1", "line 2 has the same id"),
        ("2,alice,mint,41", "would have 40"),
        ("3,alice,nobody,1", "no account"),
        ("4,alice,gold,1", "holds \"XAU\""),
        ("5,mint,alice,1", "only its owner"),
        ("6,alice,mint,1.50", "--whole-units"),
        ("7,alice,mint,1,000", "under no column"),
        ("8,alice,mint,1E+3", "plain digits"),
        ("9,alice,mint,0", "zero"),
        (",alice,mint,1", "no id"),
        ("spent,alice,mint,1", "used up"),
        ("\"10,alice,mint,1\n11,alice,mint,1", "quote is not closed"),
    ];
    let text = format!("id,from,to,amount\n{}", rows.map(|(row, _)| row).join("\n"));
    let refused = import(&lab, text, &[]).await;
    refused.fails(2, &["12 of its rows are bad"]);
    for ((_, cause), (line, told)) in rows[1..].iter().zip((3..).zip(refused.json()["bad_rows"].as_array().unwrap())) {
        assert!(told["line"] == line && told["error"].as_str().unwrap().contains(cause), "{told}");
    }
    let files: [(&[u8], &str); 7] = [
        (b"id,from,to,amount,memo\n1,alice,mint,1,Zo\xeb\n", "line 2 is not UTF-8"),
        (b"id,from,to,sum\n1,alice,mint,1\n", "no header"),
        (b"id,from,to,amount,Amount\n", "amount twice"),
        (b"id,from,to,amount,memo\n1,alice,mint,1,000\n2,alice,mint,1\n", "line 2: its amount may go on"),
        (b"id,from,to,amount,memo\n1,alice,mint,5,\n2,alice,mint,1,000,\n", "line 3: its amount may go on"),
        (b"id,from,to,amount,memo\n1,alice,mint,5\n2,alice,mint,1,250.00\n", "line 3: its amount may go on"),
        (b"name,asset\na,USD\nb,usd\nc,eur\nalice,XAU\n", "3 of its rows are bad"),
    ];
    for (contents, cause) in files {
        import(&lab, contents, &[]).await.fails(2, &[cause]);
    }
    assert_eq!(balance(&lab, "alice").await, "100");
}

#[tokio::test]
async fn whole_units_are_asked_for_and_an_ambiguous_amount_is_refused() {
    let lab = bank().await;
    let one = |amount| format!("id;from;to;amount\n{amount};alice;mint;{amount}\n");
    import(&lab, one("0,25"), &["--whole-units"]).await.fails(2, &["not registered"]);
    let issuer = quorate::load_key(lab.layout.admin_key()).unwrap().public().to_string();
    lab.as_admin(&["register-asset", "EUR", "--scale", "2", "--issuer", &issuer, "--no-cap"]).await.text();
    for (amount, cause) in
        [("1,000", "--decimal-mark"), ("0.125", "2 decimals"), ("1.000,50", "plain digits"), ("1", "")]
    {
        let ran = import(&lab, one(amount), &["--whole-units", "--dry-run"]).await;
        ran.fails(if cause.is_empty() { 0 } else { 2 }, &[cause]);
    }
    import(&lab, one("0.5"), &["--whole-units", "--decimal-mark", ","]).await.fails(2, &["another decimal mark"]);
    for (amount, flags) in [("0,25", &["--whole-units"][..]), ("0.5", &["--whole-units"]), ("3", &[])] {
        import(&lab, one(amount), flags).await.text();
    }
    assert_eq!(balance(&lab, "alice").await, "22");
}
