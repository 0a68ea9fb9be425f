//! Rust's declarations of the kernels and of the types that they take, which the kernel compiler checks.
//!
//! [`kernels!`] gives each kernel of a program one typed method. [`kernel_struct!`] and
//! [`kernel_enum!`] declare the twins of C++ types. A `static_assert` for every parameter list, field
//! and enumerator follows the program's source, so a program that differs does not compile.

use std::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use super::{Assertions, KernelType};

/// A value of an enum that [`kernel_enum!`] declared, as plain data.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Code<E>(u32, PhantomData<E>);

impl<E> Code<E> {
    pub const fn new(value: u32) -> Self {
        Self(value, PhantomData)
    }
}

// SAFETY: it is a transparent `u32`.
unsafe impl<E> Zeroable for Code<E> {}
// SAFETY: it is a transparent `u32`.
unsafe impl<E: Copy + 'static> Pod for Code<E> {}

impl<E: KernelType> KernelType for Code<E> {
    fn name() -> String {
        E::name()
    }

    fn assert_layout(assertions: &mut Assertions) {
        E::assert_layout(assertions);
    }
}

/// Declares a struct whose fields have the same names, types and places in the C++ struct after `as`.
macro_rules! kernel_struct {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident as $twin:literal {
            $($(#[$field_attribute:meta])* $field_visibility:vis $field:ident: $type:ty,)*
        }
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
        #[repr(C)]
        $visibility struct $name {
            $($(#[$field_attribute])* $field_visibility $field: $type,)*
        }

        impl $crate::device::KernelType for $name {
            fn name() -> String {
                $twin.into()
            }

            fn assert_layout(assertions: &mut $crate::device::Assertions) {
                assertions.add($twin, format!("sizeof({}) == {}", $twin, size_of::<Self>()));
                $(assertions.add_field::<$type>(
                    $twin,
                    stringify!($field),
                    std::mem::offset_of!(Self, $field),
                );)*
            }
        }
    };
}

/// Declares an enum whose variants have the values of the named C++ enumerators. With `impl` in
/// front, it does that for an enum that is declared elsewhere. Kernels take it as a [`Code`].
macro_rules! kernel_enum {
    (
        $(#[$attribute:meta])*
        $visibility:vis enum $name:ident as $twin:literal {
            $($(#[$variant_attribute:meta])* $variant:ident = $enumerator:literal,)*
        }
    ) => {
        $(#[$attribute])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        $visibility enum $name {
            $($(#[$variant_attribute])* $variant,)*
        }

        $crate::device::kernel_enum!(impl $name as $twin { $($variant = $enumerator,)* });
    };
    (impl $name:ident as $twin:literal { $($variant:ident = $enumerator:literal,)* }) => {
        impl From<$name> for $crate::device::Code<$name> {
            fn from(value: $name) -> Self {
                // The match fails to compile if a variant has no enumerator.
                Self::new(match value {
                    $($name::$variant => $name::$variant as u32,)*
                })
            }
        }

        impl $crate::device::KernelType for $name {
            fn name() -> String {
                $twin.into()
            }

            fn assert_layout(assertions: &mut $crate::device::Assertions) {
                assertions.add($twin, format!("sizeof({}) == 4", $twin));
                $(assertions.add(
                    $enumerator,
                    format!("{}::{} == {}", $twin, $enumerator, $name::$variant as u32),
                );)*
            }
        }
    };
}

/// Declares the kernels of a program: a struct with an unsafe method for each. Kernels in a C++
/// namespace are declared as `struct Name in "namespace"`.
///
/// `load` looks every kernel up, so a launch does no lookup and cannot fail for want of a kernel.
///
/// A method takes the stream, the [`Blocks`](super::Blocks) and the kernel's arguments. The caller
/// promises what [`Stream::launch`](super::Stream::launch) asks for, but for the arguments' types.
macro_rules! kernels {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident $(in $namespace:literal)? {
            $($(#[$kernel_attribute:meta])* fn $kernel:ident($($parameter:ident: $type:ty),* $(,)?);)*
        }
    ) => {
        $(#[$attribute])*
        #[derive(Clone)]
        $visibility struct $name {
            $($kernel: $crate::device::Kernel,)*
        }

        impl $name {
            /// `program`, which then compiles only if it has these kernels.
            $visibility fn checked(program: $crate::device::Program) -> $crate::device::Program {
                program.with_assertions::<Self>(|assertions| {
                    let scope = concat!($($namespace, "::")?);
                    $(
                        let parameters = [$(assertions.declare::<$type>()),*];
                        assertions.add_kernel(&[scope, stringify!($kernel)].concat(), &parameters);
                    )*
                })
            }

            $visibility fn load(
                device: $crate::device::Device,
                program: $crate::device::Program,
            ) -> $crate::Result<Self> {
                let module = device.load(&Self::checked(program))?;
                Ok(Self {
                    $($kernel: module.kernel(stringify!($kernel))?,)*
                })
            }

            $(
                $(#[$kernel_attribute])*
                #[allow(clippy::too_many_arguments)]
                $visibility unsafe fn $kernel(
                    &self,
                    stream: &$crate::device::Stream,
                    blocks: $crate::device::Blocks,
                    $($parameter: $type),*
                ) -> $crate::Result<()> {
                    let kernel = &self.$kernel;
                    let $crate::device::Blocks { grid, threads, shared_bytes } = blocks;
                    // SAFETY: the compiler has checked the types, and the rest is the caller's promise.
                    unsafe { stream.launch(kernel, grid, threads, shared_bytes, &[$(&$parameter),*]) }
                }
            )*
        }
    };
}

pub(crate) use {kernel_enum, kernel_struct, kernels};

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;
    use crate::device::{Blocks, Device, DevicePtr, DeviceSelector, Program};

    const SOURCE: &str = r#"
        #include "platform.h"
        enum Operation : u32 { ADD, SUBTRACT };
        struct Operands { u32 left; u32 right; };
        struct Formula { Operands operands; Operation operation; };
        KERNEL(1) evaluate(const Formula formula, u32* result) {
            const Operands of = formula.operands;
            *result = formula.operation == ADD ? of.left + of.right : of.left - of.right;
        }"#;

    kernel_enum! {
        enum Operation as "Operation" {
            Add = "ADD",
            Subtract = "SUBTRACT",
        }
    }

    kernel_struct! {
        struct Operands as "Operands" {
            left: u32,
            right: u32,
        }
    }

    kernel_struct! {
        struct Formula as "Formula" {
            operands: Operands,
            operation: Code<Operation>,
        }
    }

    kernels! {
        struct Calculator {
            fn evaluate(formula: Formula, result: DevicePtr<u32>);
        }
    }

    fn device() -> Device {
        Device::open(&DeviceSelector::Auto).unwrap()
    }

    #[test]
    fn a_kernel_that_matches_its_declaration_runs() -> crate::Result<()> {
        let stream = device().stream()?;
        let calculator = Calculator::load(stream.device(), Program::new(SOURCE))?;
        for (operation, expected) in [(Operation::Add, 9), (Operation::Subtract, 5)] {
            let formula = Formula {
                operands: Operands { left: 7, right: 2 },
                operation: operation.into(),
            };
            let mut result = stream.zeroed(1)?;
            let address = result.write_on(&stream)?;
            // SAFETY: the kernel writes one number.
            unsafe { calculator.evaluate(&stream, Blocks::new(1, 1), formula, address) }?;
            assert_eq!(stream.download(&result)?, [expected]);
        }
        Ok(())
    }

    #[test]
    fn a_program_that_differs_from_its_declaration_fails_to_compile_and_names_the_difference() {
        for (declared, changed, name) in [
            (
                "u32 left; u32 right;",
                "u32 right; u32 left;",
                "Operands::left",
            ),
            ("u32 right;", "i32 right;", "Operands::right"),
            ("u32 right;", "u32 right; u32 extra;", "Operands"),
            ("SUBTRACT }", "SUBTRACT = 2 }", "SUBTRACT"),
            ("u32* result)", "u32* result, u32 extra)", "evaluate"),
        ] {
            let program = Program::new(SOURCE.replace(declared, changed));
            let error = Calculator::load(device(), program).err();
            let message = format!("{name} differs from its Rust twin");
            assert!(
                matches!(&error, Some(Error::Compile(log)) if log.contains(&message)),
                "{changed}: {error:?}"
            );
        }
    }
}
