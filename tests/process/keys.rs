//! Keys as other tools write them, under a passphrase, and in a PKCS#11 token.

use quorate_types::Duty;

use crate::lab::Lab;

#[tokio::test]
async fn keys_from_openssl_and_openssh_are_read_as_they_are() {
    let lab = Lab::prepared(1, |_| {});
    let make = "printf 'open sesame\\n' >pass; printf '\\xef\\xbb\\xbfopen sesame\\r\\n' >saved; echo wrong >wrong
        openssl genpkey -algorithm ed25519 -out plain
        openssl pkey -in plain -outform DER -out der
        openssl pkey -in plain -aes256 -passout file:pass -out locked; sed 's/$/ \\r/' locked >mailed
        openssl pkcs8 -topk8 -in plain -scrypt -passout file:pass -outform DER -out locked.der
        openssl pkey -in plain -pubout -out plain.pub
        ssh-keygen -q -t ed25519 -N '' -f ssh; cp ssh ssh-locked; ssh-keygen -q -p -N 'open sesame' -f ssh-locked
        ssh-keygen -q -t ecdsa -N '' -f ecdsa; openssl genpkey -algorithm ed448 -aes256 -pass file:pass -out ed448
        QUORATE_PASSPHRASE_FILE=pass quorate keygen own --encrypt; openssl pkey -in own -passin file:pass -out own-plain";
    lab.shell(make).await.text();
    let public = async |key: &str| lab.shell(&format!("QUORATE_PASSPHRASE_FILE=saved quorate pubkey {key}")).await;
    for same in [&["plain", "der", "locked", "mailed", "locked.der"][..], &["ssh", "ssh-locked"], &["own", "own-plain"]]
    {
        let first = public(same[0]).await;
        for key in same {
            assert_eq!(public(key).await.text(), first.text(), "{key}");
        }
    }
    for key in ["locked", "ssh-locked", "own"] {
        lab.shell(&format!("quorate pubkey {key}")).await.fails(2, &["QUORATE_PASSPHRASE_FILE"]);
        lab.shell(&format!("QUORATE_PASSPHRASE_FILE=wrong quorate pubkey {key}"))
            .await
            .fails(2, &["passphrase is wrong"]);
    }
    lab.shell("mkdir given; cp pass given/passphrase; CREDENTIALS_DIRECTORY=$PWD/given quorate pubkey own")
        .await
        .text();
    for (key, cause) in [("ecdsa", "ed25519"), ("ed448", "not an ed25519 key"), ("ssh.pub", "is a public key")] {
        public(key).await.fails(2, &[cause]);
    }
    let founded = lab
        .shell("quorate genesis - --replica <(quorate card own-plain --peers a:1 --card -) --admin plain.pub ssh.pub")
        .await;
    for admin in ["plain", "ssh"] {
        assert!(founded.text().contains(public(admin).await.text().trim()));
    }
}

#[tokio::test]
async fn voters_and_a_client_sign_in_a_token() {
    let mut lab = Lab::prepared(4, |_| {});
    let export = format!("export SOFTHSM2_CONF='{}' QUORATE_PASSPHRASE_FILE='{}'", lab.file("conf"), lab.file("pin"));
    let import = r#"mkdir tokens; echo "directories.tokendir = $PWD/tokens" >conf; echo 123456 >pin; echo 654321 >wrong
        module=/usr/lib/softhsm/libsofthsm2.so; number=0
        softhsm2-util --init-token --free --label 'the bank' --pin 123456 --so-pin 12345678
        for key in cluster/node-?/key.pem cluster/client.pem; do
            softhsm2-util --import $key --token 'the bank' --label key$((++number)) --id 0$number --pin 123456
            echo "pkcs11:token=the%20bank;object=key$number?module-path=$module" >$key
        done"#;
    lab.shell(&format!("{export}; {import}")).await.text();
    lab.start_after(&export);
    // SoftHSM rewrites its token's file at each login, and a process that starts just then finds no token.
    for id in (0..4).rev() {
        lab.start(id);
        lab.logs(id, "starts at height").await;
    }
    let with_token = async |script: &str| lab.shell(&format!("{export}; uri=$(cat $QUORATE_KEY); {script}")).await;
    assert_eq!(with_token("quorate kv add n 1 --timeout 90s --receipt r").await.text(), "1\n");
    assert_eq!(with_token("quorate kv add n 1 --timeout 90s --key \"$uri\"").await.text(), "2\n");
    assert!(with_token("quorate verify r; quorate card \"$uri\"").await.text().contains("kind = \"card\""));
    for (script, cause) in [
        ("QUORATE_PASSPHRASE_FILE=wrong quorate pubkey \"$uri\"", "refuses the PIN"),
        ("quorate pubkey \"${uri/key5/key9}\"", "no such ed25519 private key"),
        ("quorate pubkey \"${uri/;object=key5/}\"", "several private keys"),
        ("quorate pubkey \"${uri/libsofthsm2/none}\"", "cannot load"),
    ] {
        with_token(script).await.fails(2, &[cause]);
    }
    for uri in ["$uri&pin-value=999999", "${uri/;/;pin-value=999999;}"] {
        let leaky = with_token(&format!("quorate pubkey \"{uri}\"")).await;
        assert!(leaky.code == Some(2) && !leaky.stderr.contains("999999"), "{}", leaky.stderr);
    }
    with_token("install -m 666 /dev/null planted.so; quorate pubkey pkcs11:?module-path=$PWD/planted.so")
        .await
        .fails(2, &["writable by nobody else"]);

    // A token that is not there yet is waited for. A wrong PIN is not tried again, since that would lock the token.
    let run = "quorate run --stop-on-stdin-close cluster/node-3/node.toml";
    with_token(&format!("{run} --key \"${{uri/bank/shop}}\"")).await.fails(1, &["no such token"]);
    with_token(&format!("QUORATE_PASSPHRASE_FILE=wrong {run}")).await.fails(2, &["refuses the PIN"]);
    lab.shell("cp cluster/admin.pem cluster/client.pem").await.text();
    lab.kill(3);
    lab.start(3);
    lab.serves_as(3, Duty::Voter).await;
}
