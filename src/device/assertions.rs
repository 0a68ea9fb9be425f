//! Writes the `static_assert`s that compare a program's types and kernels with Rust's declarations.

/// A type that has a twin in the kernels' source.
pub(crate) trait KernelType {
    /// The twin's name.
    fn name() -> String;

    /// Adds what must hold of the twin, and of the types inside it.
    fn assert_layout(_assertions: &mut Assertions) {}
}

/// C++ conditions, each with what it is about.
#[derive(Default)]
pub(crate) struct Assertions(Vec<(String, String)>);

impl Assertions {
    pub fn add(&mut self, subject: &str, condition: String) {
        let assertion = (subject.to_owned(), condition);
        if !self.0.contains(&assertion) {
            self.0.push(assertion);
        }
    }

    pub fn add_field<T: KernelType + ?Sized>(&mut self, owner: &str, field: &str, offset: usize) {
        let declared = self.declare::<T>();
        self.add(
            &format!("{owner}::{field}"),
            format!(
                "gpu_sort_abi::MATCHES<decltype({owner}::{field}), {declared}> \
                 && GPU_SORT_OFFSET_OF({owner}, {field}) == {offset}"
            ),
        );
    }

    pub fn add_kernel(&mut self, name: &str, parameters: &[String]) {
        let parameters = parameters.join(", ");
        let condition = format!(
            "gpu_sort_abi::MATCHES<decltype({name}), gpu_sort_abi::Parameters<{parameters}>>"
        );
        self.add(name, condition);
    }

    /// Adds the assertions about `T`, and returns its name.
    pub fn declare<T: KernelType + ?Sized>(&mut self) -> String {
        T::assert_layout(self);
        T::name()
    }

    /// The source that follows a program's own.
    pub fn into_source(self) -> String {
        let assertions = self.0.into_iter().map(|(subject, condition)| {
            format!("static_assert({condition}, \"{subject} differs from its Rust twin\");\n")
        });
        // Without `#line`, the compiler would blame a failure on the end of the program's source.
        let heading = "\n#line 1 \"assertions\"\n#include \"abi.h\"\n";
        format!("{heading}{}", String::from_iter(assertions))
    }
}

macro_rules! numbers {
    ($($number:ty)*) => {$(
        impl KernelType for $number {
            fn name() -> String {
                stringify!($number).into()
            }
        }
    )*};
}
numbers!(u8 u16 u32 u64 i32 i64);

impl KernelType for f64 {
    fn name() -> String {
        "double".into()
    }
}

impl<T: KernelType, const COUNT: usize> KernelType for [T; COUNT] {
    fn name() -> String {
        format!("gpu_sort_abi::Array<{}, {COUNT}>", T::name())
    }

    fn assert_layout(assertions: &mut Assertions) {
        T::assert_layout(assertions);
    }
}
