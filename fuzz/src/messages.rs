//! Mutates protobuf a field at a time, so that mutants still decode. It needs no schema.

use fastrand::Rng;
use itertools::Itertools;
use prost::encoding::{decode_varint, encode_varint};

use crate::another_number;

#[derive(Clone, PartialEq)]
struct Field {
    key: u64,
    value: Value,
}

#[derive(Clone, PartialEq)]
enum Value {
    Integer(i64),
    Float(f32),
    Bytes(Vec<u8>),
    Message(Vec<Field>),
}

/// The keys that lead to a field. Fields on equal paths mean the same.
type Path = Vec<u64>;

/// One change to a message.
pub fn mutate(input: &[u8], donor: &[u8], rng: &mut Rng) -> Vec<u8> {
    let Some(mut message) = decode(input, 0) else { return donor.to_vec() };
    let donor = decode(donor, 0).unwrap_or_default();
    let own = every_field(&message, &[]);
    let integers = own.iter().filter(|it| matches!(it.1.value, Value::Integer(_))).collect_vec();
    let chosen = if rng.u8(..3) == 0 { rng.choice(integers) } else { rng.choice(&own) };
    let Some((path, old)) = chosen.map(|(path, field)| (path.clone(), (*field).clone())) else { return Vec::new() };
    let namesakes = every_field(&donor, &[]).into_iter().filter(|it| it.0 == path).collect_vec();
    let borrowed = rng.choice(namesakes).map_or(&old, |it| it.1).clone();
    let new = match rng.u8(..8) {
        0 => vec![],
        1 | 2 => vec![old.clone(), borrowed],
        3 => vec![borrowed],
        _ => vec![vary(&old.value, rng).map_or(borrowed, |value| Field { key: old.key, value })],
    };
    // Types and extents are written many times over, and often must change together.
    let twins = own.iter().filter(|it| it.0 == path && *it.1 == old).count();
    let only = (rng.u8(..3) > 0).then(|| rng.usize(..twins.max(1)));
    let mut position = 0..;
    replace(&mut message, &path, &mut |field| {
        let is_chosen = field == old && only.is_none_or(|only| position.next() == Some(only));
        if is_chosen { new.clone() } else { vec![field] }
    });
    encode(&message)
}

fn vary(value: &Value, rng: &mut Rng) -> Option<Value> {
    Some(match value {
        &Value::Integer(number) => Value::Integer(another_number(number, rng)),
        Value::Float(_) => Value::Float(rng.choice([0.0, -1.0, 0.5, 3.0, 1e-30, 1e30, f32::INFINITY, f32::NAN])?),
        Value::Bytes(bytes) if is_text(bytes) => return None,
        Value::Bytes(bytes) => {
            // An element of a raw tensor, or of a packed list.
            let (mut bytes, width) = (bytes.clone(), if bytes.len().is_multiple_of(8) { 8 } else { 1 });
            let number = another_number(1, rng);
            if rng.u8(..4) == 0 {
                bytes.pop();
                encode_varint(number.cast_unsigned(), &mut bytes);
            } else {
                rng.choice(bytes.chunks_mut(width))?.copy_from_slice(&number.to_le_bytes()[..width]);
            }
            Value::Bytes(bytes)
        }
        Value::Message(_) => return None,
    })
}

fn every_field<'a>(message: &'a [Field], outer: &[u64]) -> Vec<(Path, &'a Field)> {
    let mut all = Vec::new();
    for field in message {
        let path = [outer, &[field.key]].concat();
        if let Value::Message(inner) = &field.value {
            all.extend(every_field(inner, &path));
        }
        all.push((path, field));
    }
    all
}

/// Puts what `by` gives in the place of each field on a path.
fn replace(message: &mut Vec<Field>, path: &[u64], by: &mut dyn FnMut(Field) -> Vec<Field>) {
    for mut field in std::mem::take(message) {
        match &mut field.value {
            _ if path == [field.key] => {
                message.extend(by(field));
                continue;
            }
            Value::Message(inner) if path[0] == field.key => replace(inner, &path[1..], by),
            _ => {}
        }
        message.push(field);
    }
}

fn is_text(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| byte.is_ascii_graphic() || *byte == b' ')
}

/// Bytes that can be read as a message are taken for one, unless they are text.
fn decode(mut bytes: &[u8], depth: usize) -> Option<Vec<Field>> {
    let mut message = Vec::new();
    while !bytes.is_empty() {
        let key = decode_varint(&mut bytes).ok().filter(|&key| key >= 8 && depth < 30)?;
        let value = match key % 8 {
            0 => Value::Integer(decode_varint(&mut bytes).ok()?.cast_signed()),
            2 => {
                let length = decode_varint(&mut bytes).ok()? as usize;
                let content = bytes.split_off(..length)?;
                let inner = if is_text(content) { None } else { decode(content, depth + 1) };
                inner.map_or_else(|| Value::Bytes(content.to_vec()), Value::Message)
            }
            5 => Value::Float(f32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?)),
            _ => return None,
        };
        message.push(Field { key, value });
    }
    Some(message)
}

fn encode(message: &[Field]) -> Vec<u8> {
    let delimited = |content: &[u8], out: &mut Vec<u8>| {
        encode_varint(content.len() as u64, out);
        out.extend(content);
    };
    let mut out = Vec::new();
    for Field { key, value } in message {
        encode_varint(*key, &mut out);
        match value {
            Value::Integer(number) => encode_varint(number.cast_unsigned(), &mut out),
            Value::Float(number) => out.extend(number.to_le_bytes()),
            Value::Bytes(content) => delimited(content, &mut out),
            Value::Message(inner) => delimited(&encode(inner), &mut out),
        }
    }
    out
}
