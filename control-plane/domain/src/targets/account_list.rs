//! Lists of account ids and of stack ids, as people, spreadsheets and Windows save them.

use stackfleet_template::EncodingError;

use crate::ids::{AccountId, StackId};

pub const MAX_LIST_BYTES: usize = 16 << 20;

/// Headings of the one column to read, in lower case and without spaces or marks. The first found wins.
const ID_HEADINGS: [&str; 9] = [
    "awsaccountid",
    "accountid",
    "accountids",
    "accountnumber",
    "accountnumbers",
    "awsaccount",
    "id",
    "account",
    "accounts",
];

/// Why a list of account ids or stack ids cannot be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ListError {
    #[error("line {line}: {problem}")]
    Line { line: u64, problem: String },
    #[error("the list is empty")]
    Empty,
    #[error(transparent)]
    Encoding(#[from] EncodingError),
}

/// Reads a list of account ids. In a table with a heading such as `Account ID`, only that column is read. Otherwise
/// every cell must be an id.
pub fn parse_account_list(bytes: &[u8]) -> Result<Vec<AccountId>, ListError> {
    let mut rows = rows(bytes)?;
    let heading =
        rows.iter().take_while(|(_, cells)| !cells.iter().any(|cell| account(cell).is_ok())).enumerate().filter_map(
            |(index, (_, cells))| {
                let names: Vec<_> = cells
                    .iter()
                    .map(|cell| cell.to_lowercase().replace(|character: char| !character.is_alphanumeric(), ""))
                    .collect();
                ID_HEADINGS
                    .iter()
                    .find_map(|heading| names.iter().position(|name| name == heading))
                    .map(|column| (index, column))
            },
        );
    let mut cells = Vec::new();
    if let Some((index, column)) = heading.last() {
        cells.extend(
            rows.drain(index + 1..).map(|(line, cells)| (line, cells.into_iter().nth(column).unwrap_or_default())),
        );
    } else {
        for (line, cell) in rows.iter().flat_map(|(line, cells)| cells.iter().map(move |cell| (*line, cell))) {
            // Spaces may group the digits of one id, or separate several.
            let parts: Vec<_> =
                if account(cell).is_ok() { vec![cell.as_str()] } else { cell.split([' ', ',', ';', '\t']).collect() };
            cells.extend(parts.into_iter().filter(|part| !part.is_empty()).map(|part| (line, part.to_owned())));
        }
    }
    let accounts =
        cells.iter().map(|(line, cell)| account(cell).map_err(|problem| ListError::Line { line: *line, problem }));
    Some(accounts.collect::<Result<Vec<_>, _>>()?).filter(|accounts| !accounts.is_empty()).ok_or(ListError::Empty)
}

pub fn parse_stack_list(bytes: &[u8]) -> Result<Vec<StackId>, ListError> {
    let cells = rows(bytes)?
        .into_iter()
        .flat_map(|(line, cells)| cells.into_iter().filter(|cell| !cell.is_empty()).map(move |cell| (line, cell)));
    let stacks = cells
        .map(|(line, cell)| cell.parse().map_err(|problem| ListError::Line { line, problem: format!("{problem}") }));
    Some(stacks.collect::<Result<Vec<_>, _>>()?).filter(|stacks| !stacks.is_empty()).ok_or(ListError::Empty)
}

/// Splits a file into rows of cells, each with its line number. Blank rows and `#` comments are left out.
fn rows(bytes: &[u8]) -> Result<Vec<(u64, Vec<String>)>, ListError> {
    // Ids are ASCII, so names in an old code page beside them do no harm.
    let text = stackfleet_template::decode_lossy(bytes)?.replace("\r\n", "\n").replace('\r', "\n");
    let lines_with = |delimiter: &u8| text.lines().take(50).filter(|line| line.as_bytes().contains(delimiter)).count();
    // Among equally common delimiters the last wins, because a comma may be part of a name.
    let delimiter = [b',', b'|', b';', b'\t'].into_iter().max_by_key(lines_with).unwrap_or(b',');
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes());
    let (mut line, mut counted) = (1, 0);
    let records = reader.records().map_while(Result::ok).map(|record| {
        // The reader's own count is of where it began to look, before any blank lines.
        let start = record.position().map_or(0, |position| position.byte() as usize);
        let start = start + text.as_bytes()[start..].iter().take_while(|byte| **byte == b'\n').count();
        line += text.as_bytes()[counted..start].iter().filter(|byte| **byte == b'\n').count() as u64;
        counted = start;
        (line, record.iter().map(str::to_owned).collect::<Vec<_>>())
    });
    let is_remark = |first: &String| first.starts_with("sep=") || first.starts_with('#') && first.len() > 1;
    Ok(records.filter(|(_, cells)| cells.iter().any(|cell| !cell.is_empty()) && !is_remark(&cells[0])).collect())
}

/// Reads an account id from a cell. Spreadsheets keep leading zeros with `="…"` or `'`, and consoles group the digits.
fn account(cell: &str) -> Result<AccountId, String> {
    let is_dressing = |character: char| {
        character.is_whitespace() || matches!(character, '=' | '"' | '\'' | '-' | '\u{200b}' | '\u{feff}')
    };
    let digits = cell.replace(is_dressing, "");
    if digits.contains(['E', 'e']) && digits.replace(',', ".").parse::<f64>().is_ok() {
        return Err(format!(
            "{cell:?} is an account id that a spreadsheet has rounded; format the column as text, and enter the ids again"
        ));
    }
    let id: AccountId = digits.strip_suffix(".0").unwrap_or(&digits).parse().map_err(|problem| format!("{problem}"))?;
    // An OpenStack project must be given by id: its name could not be told from any other text in a table.
    let is_project_id =
        digits.len() == 32 && digits.bytes().all(|byte| byte.is_ascii_hexdigit()) && !cell.contains([' ', '-']);
    id.check_aws().or_else(|problem| if is_project_id { Ok(()) } else { Err(problem.to_string()) }).map(|()| id)
}
