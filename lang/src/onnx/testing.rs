//! Writes small ONNX files from text, for tests and benchmarks. A mistake in the text is a panic.
//!
//! Each line is a statement of words. Lists have commas and no spaces, and `~` in a name stands for a space.
//!
//! ```text
//! opset 17                      the default is 21
//! input x f32[batch,?]          likewise `output` and `info`, whose type is optional
//! init w f32[2]:1,2             or :wave, :zeros, :typed:1,2, :external:FILE:OFFSET, :sparse:VALUES:POSITIONS, or none
//! y,z = Op x,,w n=1 a=0.5 pads=[1,1] mode=same value=f32[1]:0 body=@name k=$outer
//! graph name                    starts a subgraph, which `@name` refers to
//! function local.Name a,b c k=1 starts a function: its inputs, its outputs and its attributes' defaults
//! ```

use fusewright_graph::{DType, Scalar, Tensor, TensorType};
use itertools::Itertools;
use prost::Message;
use prost::bytes::Bytes;

use super::proto::{self, Attribute, Kind};
use super::tensor::ELEMENT_TYPES;

/// The file that a text describes.
pub fn encode(text: &str) -> Vec<u8> {
    let lines = text.lines().map(|line| line.split("//").next().unwrap_or_default().split_whitespace().collect_vec());
    let lines = lines.filter(|words| !words.is_empty()).collect_vec();
    let version = lines.iter().find(|words| words[0] == "opset").map_or(21, |words| parsed(words[1]));
    let opsets = vec![proto::Opset { domain: String::new(), version }];
    let sections = Sections(lines.chunk_by(|_, next| !matches!(next[0], "graph" | "function")).collect());
    let functions = sections.0.iter().filter(|section| section[0][0] == "function");
    let functions = functions.map(|section| sections.function(section, &opsets)).collect();
    proto::Model { graph: Some(sections.graph(sections.0[0])), opsets, functions }.encode_to_vec()
}

/// The tensor that a word such as `f32[2]:1,2` or `u8[4]:wave` describes.
pub fn tensor(word: &str) -> Tensor {
    let (ty, values) = word.split_once(':').expect("a type, a colon and values");
    values_of(tensor_type(ty), values)
}

/// Uneven values: for floats eighths from -4 to 4, and for integers every value of a byte.
pub fn wave(ty: TensorType) -> Tensor {
    let element = |position: usize| match (position as i64 * 37 + 11, ty.dtype) {
        (step, DType::Bool) => Scalar::int(step % 2),
        (step, dtype) if dtype.is_float() => Scalar::from_f64((step % 64 - 32) as f64 / 8.0, dtype),
        (step, dtype) => Scalar::from_i64(step % 256, dtype),
    };
    Tensor::new(ty.clone(), (0..ty.elements()).map(element).collect())
}

type Section<'a> = &'a [Vec<&'a str>];

struct Sections<'a>(Vec<Section<'a>>);

impl Sections<'_> {
    fn graph(&self, section: Section<'_>) -> proto::Graph {
        let mut graph = proto::Graph::default();
        for words in section {
            match words[..] {
                ["input", name, ty] => graph.inputs.push(value_info(name, Some(ty))),
                ["output", name, ..] => graph.outputs.push(value_info(name, words.get(2).copied())),
                ["info", name, ty] => graph.value_info.push(value_info(name, Some(ty))),
                ["init", name, word] if word.contains(":sparse:") => graph.sparse_initializers.push(sparse(name, word)),
                ["init", name, word] => graph.initializers.push(stored(name, word)),
                [outputs, "=", op, ref rest @ ..] => graph.nodes.push(self.node(outputs, op, rest)),
                ["opset" | "graph" | "function", ..] => {}
                _ => panic!("{words:?} is no statement"),
            }
        }
        graph
    }

    fn function(&self, section: Section<'_>, opsets: &[proto::Opset]) -> proto::Function {
        let header = &section[0];
        let proto::Node { domain, op_type: name, inputs, outputs, attributes: defaults, .. } =
            self.node(header[3], header[1], &[&header[2..3], &header[4..]].concat());
        let (nodes, opsets) = (self.graph(section).nodes, opsets.to_vec());
        proto::Function { name, domain, inputs, outputs, defaults, nodes, opsets, ..<_>::default() }
    }

    fn node(&self, outputs: &str, op: &str, rest: &[&str]) -> proto::Node {
        let (domain, op_type) = op.rsplit_once('.').unwrap_or(("", op));
        let names = |list: &str| list.split(',').map(str::to_owned).collect();
        let attributes = rest.iter().filter_map(|word| word.split_once('='));
        proto::Node {
            inputs: rest.iter().find(|word| !word.contains('=')).copied().map(names).unwrap_or_default(),
            outputs: names(outputs),
            attributes: attributes.map(|(name, value)| self.attribute(name, value)).collect(),
            op_type: op_type.to_owned(),
            domain: domain.to_owned(),
            ..<_>::default()
        }
    }

    fn attribute(&self, name: &str, value: &str) -> Attribute {
        let of = |kind: Kind| Attribute { name: name.to_owned(), kind: kind.into(), ..<_>::default() };
        if let Some(reference) = value.strip_prefix('$') {
            Attribute { reference: reference.to_owned(), ..of(Kind::Undefined) }
        } else if let Some(graph) = value.strip_prefix('@') {
            let section = self.0.iter().find(|section| section[0] == ["graph", graph]).expect("a graph of that name");
            Attribute { graph: Some(Box::new(self.graph(section))), ..of(Kind::Graph) }
        } else if value.starts_with('[') {
            Attribute { ints: items(value.trim_matches(['[', ']'])).map(parsed).collect(), ..of(Kind::Ints) }
        } else if value.contains('[') {
            Attribute { tensor: Some(Box::new(stored("", value))), ..of(Kind::Tensor) }
        } else if let Ok(int) = value.parse() {
            Attribute { int, ..of(Kind::Int) }
        } else if let Ok(float) = value.parse() {
            Attribute { float, ..of(Kind::Float) }
        } else {
            Attribute { string: Bytes::copy_from_slice(value.as_bytes()), ..of(Kind::String) }
        }
    }
}

fn value_info(name: &str, ty: Option<&str>) -> proto::ValueInfo {
    let dimension = |text: &str| match text.parse() {
        Ok(value) => proto::Dimension { value: Some(value), name: String::new() },
        Err(_) => proto::Dimension { value: None, name: text.replace('?', "").replace('~', " ") },
    };
    let tensor = ty.map(split_type).map(|(dtype, extents)| proto::TensorType {
        data_type: code(dtype),
        shape: extents.map(|extents| proto::Shape { dims: items(extents).map(dimension).collect() }),
    });
    proto::ValueInfo { name: name.to_owned(), ty: proto::Type { tensor } }
}

fn stored(name: &str, word: &str) -> proto::Tensor {
    let parts = word.split(':').collect_vec();
    let (dtype, extents) = split_type(parts[0]);
    let dims = items(extents.unwrap_or_default()).map(parsed).collect();
    let mut stored = proto::Tensor { name: name.to_owned(), dims, data_type: code(dtype), ..<_>::default() };
    let entry = |key: &str, value: &str| proto::Entry { key: key.to_owned(), value: value.to_owned() };
    match parts[1..] {
        [] => {}
        ["external", file, offset] => {
            (stored.is_external, stored.external_data) = (true, vec![entry("location", file), entry("offset", offset)]);
        }
        ["zeros"] => stored.raw_data = vec![0; tensor_type(parts[0]).bytes() as usize].into(),
        ["typed", values] => fill_typed_field(&mut stored, &values_of(tensor_type(parts[0]), values)),
        _ => stored.raw_data = tensor(word).to_le_bytes().into(),
    }
    stored
}

fn fill_typed_field(stored: &mut proto::Tensor, tensor: &Tensor) {
    let (dtype, bytes, mut varints) = (tensor.ty().dtype, tensor.to_le_bytes(), Vec::new());
    match dtype.bits() {
        4 => bytes.iter().for_each(|&pair| prost::encoding::encode_varint(pair.into(), &mut varints)),
        _ => tensor.iter().for_each(|x| {
            let bits = if dtype.is_signed() { x.as_int().cast_unsigned() } else { x.to_bits(dtype) };
            prost::encoding::encode_varint(bits, &mut varints);
        }),
    }
    match dtype {
        DType::F32 => stored.float_data.push(bytes.into()),
        DType::F64 => stored.double_data.push(bytes.into()),
        DType::I64 => stored.int64_data.push(varints.into()),
        DType::U32 | DType::U64 => stored.uint64_data.push(varints.into()),
        _ => stored.int32_data.push(varints.into()),
    }
}

fn sparse(name: &str, word: &str) -> proto::SparseTensor {
    let (ty, _, values, positions) = word.split(':').collect_tuple().expect("values and positions");
    let vector = |dtype: &str, list: &str| format!("{dtype}[{}]:{list}", items(list).count());
    proto::SparseTensor {
        values: stored(name, &vector(split_type(ty).0, values)),
        indices: stored("", &vector("i64", positions)),
        dims: stored("", ty).dims,
    }
}

/// Too few or too many values make a vector of them, so that a file can be wrong.
fn values_of(ty: TensorType, list: &str) -> Tensor {
    if list == "wave" {
        return wave(ty);
    }
    let element = |text: &str| match text.parse() {
        Ok(integer) => Scalar::from_i64(integer, ty.dtype),
        Err(_) => Scalar::from_f64(parsed(text), ty.dtype),
    };
    let elements = items(list).map(element).collect_vec();
    Tensor::new(
        if elements.len() == ty.elements() { ty } else { TensorType::new(ty.dtype, &[elements.len()]) },
        elements,
    )
}

fn tensor_type(text: &str) -> TensorType {
    let (dtype, extents) = split_type(text);
    TensorType { dtype: parsed(dtype), shape: items(extents.unwrap_or_default()).map(parsed).collect() }
}

fn split_type(text: &str) -> (&str, Option<&str>) {
    text.split_once('[').map_or((text, None), |(dtype, rest)| (dtype, rest.split(']').next()))
}

/// An element type by its name here or in ONNX.
fn code(name: &str) -> i32 {
    let is_named =
        |(own, dtype): &(&str, Option<DType>)| *own == name || dtype.is_some_and(|it| it.to_string() == name);
    ELEMENT_TYPES.iter().position(is_named).expect("an element type") as i32
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').filter(|item| !item.is_empty())
}

fn parsed<T: std::str::FromStr>(text: &str) -> T {
    text.parse().unwrap_or_else(|_| panic!("cannot parse `{text}`"))
}
