//! Every message. Each paragraph of a file under `errors` is a program that must be refused.

use fusewright_lang::Options;
use fusewright_lang::dsl::{Imported, NoImports, builtins, limits, lower};
use itertools::Itertools;

use crate::{builtin_name, lower_text, read};

#[test]
fn messages() {
    insta::glob!("errors/*.fw", |path| {
        let explain = |program: &str| {
            let error = lower_text(program).err().unwrap_or_else(|| panic!("accepted:\n{program}"));
            format!("{}\n\n{error}", program.trim_end()).replace("lang/tests/dsl/imports/", "")
        };
        let messages = read(path).split("\n\n").map(explain).join(&format!("\n\n{}\n", "=".repeat(80)));
        insta::with_settings!({ omit_expression => true }, { insta::assert_snapshot!(messages) });
    });
}

#[test]
fn an_override_must_name_a_dim() {
    let refuse = |text| lower("a.fw", text, &Options::default().with_dim("bach", 2), &mut NoImports).unwrap_err();
    insta::assert_snapshot!(refuse("dim batch = 1; dim n = 2; const bach = 3; fn main() {}"), @r"
    error: a.fw has no dim `bach`
     |
     = note: its dims are batch, n
     = help: did you mean `batch`?
    ");
    assert_eq!(refuse("fn main() {}").notes, ["it has no dims"]);
}

/// A test's thread has a small stack, so this also shows that none of these overflows it.
#[test]
fn huge_programs_get_a_short_refusal() {
    let many = |text: &str| text.repeat(200_000);
    let deep = |open: &str, inner: &str, close: &str| format!("{}{inner}{}", open.repeat(95), close.repeat(95));
    let bodies = [
        format!("return {}x{};", many("("), many(")")),
        format!("return {}x;", many("-")),
        format!("return x{};", many(".T")),
        format!("return x{};", many("[:]")),
        format!("return x{};", " ** x".repeat(1000)),
        format!("return {}x;", "x if true else ".repeat(1000)),
        format!("{}{}", many("if true {"), many("}")),
        format!("return {};", many("x")),
        " ".repeat(limits::FILE_BYTES),
        format!("return {};", deep("relu(", "f(x)", ")")),
        deep("for i in 0..1 {", "return f(x);", "}"),
    ];
    let messages = bodies.map(|body| {
        let error = lower_text(&format!("fn f(x) {{ {body} }} fn main(x: f32[4]) {{ return f(x); }}")).unwrap_err();
        assert!(error.to_string().len() < 4000, "{error}");
        error.message
    });
    let messages = messages.join("\n");
    insta::assert_snapshot!(messages);
}

#[test]
fn endless_imports_are_refused() {
    let text = "import \"next.fw\";";
    let mut next = |importer: &str, _: &str| Ok(Imported { name: format!("{importer}+"), text: text.to_owned() });
    let error = lower("a.fw", text, &Options::default(), &mut next).unwrap_err();
    assert_eq!(error.message, "the program exceeds the limit of 256 files");
    assert!(error.to_string().len() < 4000, "{error}");
}

/// Calls each built-in with arguments of every kind. Whatever is refused must be blamed on the caller's line.
#[test]
fn no_arguments_make_a_builtin_panic() {
    let values = "x x x v v image image filter ids ids empty scalar 0 1 1 2 -1 -3 7 9223372036854775807 \
        -9223372036854775807-1 0.5 nan true None f16 u8 bool \"same\" \"ij,jk\" [] [1,2] [0,-1] [x,x] [[1,1],[2,0]] \
        [4611686018427387904,4611686018427387904]";
    let values = values.split(' ').collect_vec();
    let inputs = "x: f32[2, 2], v: f32[2], image: f32[1, 2, 4, 4], filter: f32[2, 2, 3, 3], ids: i32[2], scalar: i64";
    let mut random = fastrand::Rng::with_seed(1);
    for signature in builtins() {
        let parameters = signature.split(',').count();
        for _ in 0..40 * parameters {
            let likely =
                *random.choice(&[&[][..], &["x"], &["image"], &["image", "filter"], &["x", "0", "ids"]]).unwrap();
            let count = random.usize(1..=parameters);
            let others = std::iter::repeat_with(|| values[random.usize(..values.len())]);
            let call =
                format!("{}({})", builtin_name(signature), likely.iter().copied().chain(others).take(count).join(", "));
            let text = format!("fn main({inputs}) {{ let empty = x[:0];\nlet y = {call};\nreturn x; }}");
            if let Err(error) = lower("a.fw", &text, &Options::default(), &mut NoImports) {
                assert_eq!((&*error.labels[0].file, error.labels[0].line), ("a.fw", 2), "{error}");
            }
        }
    }
}
