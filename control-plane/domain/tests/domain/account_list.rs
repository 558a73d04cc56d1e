use stackfleet_domain::targets::parse_account_list;

fn read(bytes: impl AsRef<[u8]>) -> Result<String, String> {
    let accounts = parse_account_list(bytes.as_ref()).map_err(|problem| problem.to_string())?;
    Ok(accounts.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "))
}

#[test]
fn lists_are_read_as_people_and_spreadsheets_save_them() {
    let utf16: Vec<_> = "\u{feff}Account ID\tName\r\n012345678901\tÉ\r\n222222222222\tb\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for list in [
        &b"012345678901,222222222222"[..],
        b"012345678901 222222222222,\n",
        b"\xef\xbb\xbf012345678901\r\n\r\n# a remark\r\n 222222222222 \r\n",
        b"0123-4567-8901\r2222 2222 2222\r",
        b"\"=\"\"012345678901\"\"\"\n'222222222222\n",
        b"Our accounts;;\n;;\nName;Account ID;Payer\nA, Inc.;012345678901;999999999999\nM\xfcller;222222222222;999999999999\n",
        b"Name,Id\n\"A, Inc.\",012345678901\nB,222222222222.0\n",
        &utf16,
    ] {
        assert_eq!(read(list), Ok("012345678901 222222222222".to_owned()), "{}", String::from_utf8_lossy(list));
    }
}

#[test]
fn a_damaged_list_is_refused_with_the_line_and_the_cause() {
    for (list, line, cause) in [
        ("222222222222\n\n\n12345678901\n", "line 4", "leading zeros"),
        ("Account\n2.22222E+11\n", "line 2", "a spreadsheet has rounded"),
        ("222222222222,web\n", "line 1", "\"web\" is not an account id"),
        ("Name,Id\na,222222222222\nb,\n", "line 3", "is not an account id"),
        ("\n", "", "empty"),
    ] {
        let problem = read(list).unwrap_err();
        assert!(problem.starts_with(line) && problem.contains(cause), "{problem}");
    }
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn whatever_is_read_is_an_id(text in "(\u{feff}|#|sep=|Account ID|111111111111|1.1E11|é|[-=\"',;|\t\r\n 0]){0,30}", bytes: Vec<u8>) {
        for list in [read(&text), read([text.as_bytes(), &bytes].concat())].into_iter().flatten() {
            proptest::prop_assert!(list.split(' ').all(|id| [12, 32].contains(&id.len())), "{list}");
        }
    }
}
