//! Writes a tree as the Query protocol has it: nulls are left out, and list items are `member`.

use std::io;

use quick_xml::Writer;
use quick_xml::events::BytesText;
use serde_json::Value as Json;

pub(super) fn document(root: &str, namespace: &str, content: &Json) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new());
    let root = writer.create_element(root).with_attribute(("xmlns", namespace));
    root.write_inner_content(|writer| write(writer, content)).expect("writing to memory cannot fail");
    writer.into_inner()
}

fn write(writer: &mut Writer<Vec<u8>>, value: &Json) -> io::Result<()> {
    let mut element =
        |name: &str, value| writer.create_element(name).write_inner_content(|writer| write(writer, value)).map(drop);
    match value {
        Json::Null => Ok(()),
        // A map's items are `entry`, with nothing around them.
        Json::Object(members) if let Some(Json::Array(entries)) = members.get("entry") => {
            entries.iter().try_for_each(|entry| element("entry", entry))
        }
        Json::Object(members) => {
            members.iter().filter(|(_, value)| !value.is_null()).try_for_each(|(name, value)| element(name, value))
        }
        Json::Array(items) => items.iter().try_for_each(|item| element("member", item)),
        Json::String(text) => {
            writer.write_event(quick_xml::events::Event::Text(BytesText::from_escaped(escaped(text))))
        }
        scalar => write(writer, &scalar.to_string().into()),
    }
}

/// A parser would drop a bare carriage return, and refuse the whole document for a character that XML lacks.
fn escaped(text: &str) -> String {
    let is_lacking =
        |character| matches!(character, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}');
    quick_xml::escape::partial_escape(text).replace('\r', "&#13;").replace(is_lacking, "\u{fffd}")
}
