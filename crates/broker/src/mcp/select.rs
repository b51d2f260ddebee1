//! Picks fields out of a JSON reply.

use serde_json::Value;

/// Returns an object with each of `fields` as a key. A field is a JSON pointer, or names joined by
/// dots. In an array a number picks one element, and a name is looked up in each.
pub(super) fn select(document: &Value, fields: &[String]) -> Value {
    let pick = |field: &str| {
        if field.starts_with('/') {
            return document.pointer(field).cloned().unwrap_or_default();
        }
        let steps = field
            .trim_start_matches('$')
            .split(['.', '[', ']'])
            .map(str::trim);
        follow(
            document,
            &steps
                .filter(|step| !matches!(*step, "" | "*"))
                .collect::<Vec<_>>(),
        )
    };
    fields
        .iter()
        .map(|field| (field.clone(), pick(field)))
        .collect()
}

fn follow(value: &Value, steps: &[&str]) -> Value {
    let [step, rest @ ..] = steps else {
        return value.clone();
    };
    match (value, step.parse::<usize>()) {
        (Value::Array(_), Ok(index)) => value
            .get(index)
            .map_or(Value::Null, |item| follow(item, rest)),
        (Value::Array(items), Err(_)) => items.iter().map(|item| follow(item, steps)).collect(),
        _ => value
            .get(step)
            .map_or(Value::Null, |field| follow(field, rest)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn fields_are_found_by_name_index_or_pointer() {
        let document =
            json!({"items": [{"id": 1, "user": {"login": "a"}}, {"id": 2}], "a.b": true});
        for (field, expected) in [
            ("items.id", json!([1, 2])),
            ("$.items[*].user.login", json!(["a", null])),
            ("items[1].id", json!(2)),
            ("/a.b", json!(true)),
            ("absent.field", json!(null)),
        ] {
            assert_eq!(
                super::select(&document, &[field.into()]),
                json!({ field: expected })
            );
        }
    }
}
