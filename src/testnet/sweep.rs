//! Makes one scenario for each value of a setting.

use serde::Deserialize;
use toml::{Spanned, Table, Value};

pub const MAX_VALUES: usize = 32;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sweep {
    pub setting: Spanned<String>,
    pub values: Spanned<Vec<Value>>,
}

/// The text of the scenario with that value, and with no sweep. `None` if it has no place for such a setting.
pub fn with_value(mut scenario: Table, setting: &str, value: &Value) -> Option<String> {
    scenario.remove("sweep");
    let mut root = Value::Table(scenario);
    let mut place = &mut root;
    for name in setting.split('.').map(str::trim) {
        place = match place {
            Value::Array(items) => items.get_mut(name.parse::<usize>().ok()?.checked_sub(1)?)?,
            Value::Table(table) if name != "sweep" => table.entry(name).or_insert(Table::new().into()),
            _ => return None,
        };
    }
    *place = value.clone();
    toml::to_string(&root).ok()
}
