//! The types that a tensor can hold.

use crate::sys;
use std::cmp::Ordering;
use std::fmt;

/// An element type, as a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(i32)]
#[non_exhaustive]
pub enum DType {
    /// [`f32`]
    F32 = sys::BMM_F32,
    /// [`f64`]
    F64 = sys::BMM_F64,
    /// [`F16`]
    F16 = sys::BMM_F16,
    /// [`Bf16`]
    Bf16 = sys::BMM_BF16,
    /// [`i8`]
    I8 = sys::BMM_I8,
    /// [`i32`]
    I32 = sys::BMM_I32,
    /// [`Complex<f32>`]
    C64 = sys::BMM_C64,
    /// [`Complex<f64>`]
    C128 = sys::BMM_C128,
    /// [`F8E4M3`]
    F8E4M3 = sys::BMM_F8E4M3,
    /// [`F8E5M2`]
    F8E5M2 = sys::BMM_F8E5M2,
    /// [`i64`], for offsets and not for products
    I64 = sys::BMM_I64,
    /// [`u8`]
    U8 = sys::BMM_U8,
    /// [`F8E8M0`], only for scales
    F8E8M0 = sys::BMM_F8E8M0,
}

impl DType {
    /// The bytes in one element.
    pub fn size(self) -> usize {
        // SAFETY: takes any value.
        unsafe { sys::bmm_dtype_size(self as i32) }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        // SAFETY: the names are static.
        f.pad(&unsafe { crate::error::text(sys::bmm_dtype_name(*self as i32)) }.unwrap_or_default())
    }
}

/// A type that tensors can hold.
///
/// # Safety
/// The type has the size of [`DTYPE`](Self::DTYPE), the alignment of it (or of its real part), no padding
/// and no interior mutability, and every bit pattern is a value of it.
pub unsafe trait Element: Copy + Default + Send + Sync + 'static {
    /// libbmm's name for the type.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($type:ty => $dtype:ident),*) => {$(
        // SAFETY: each is plain numbers, with the layout that C gives its dtype.
        unsafe impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}
elements!(f32 => F32, f64 => F64, i8 => I8, i32 => I32, i64 => I64, Complex<f32> => C64, Complex<f64> => C128);
elements!(F16 => F16, Bf16 => Bf16, F8E4M3 => F8E4M3, F8E5M2 => F8E5M2, F8E8M0 => F8E8M0, u8 => U8);

/// An element of a ragged product's offsets.
pub trait Offset: Element {}
impl Offset for i32 {}
impl Offset for i64 {}

/// An element of a tensor of scales: any real floating type.
pub trait Scale: Element {}
impl Scale for f32 {}
impl Scale for f64 {}
impl Scale for F16 {}
impl Scale for Bf16 {}
impl Scale for F8E4M3 {}
impl Scale for F8E5M2 {}
impl Scale for F8E8M0 {}

/// A complex number, laid out as C's and `num_complex`'s are.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct Complex<T> {
    /// The real part.
    pub re: T,
    /// The imaginary part.
    pub im: T,
}

impl<T> Complex<T> {
    /// `re + im * i`.
    pub const fn new(re: T, im: T) -> Self {
        Self { re, im }
    }
}

impl<T: Default> From<T> for Complex<T> {
    fn from(re: T) -> Self {
        Self { re, im: T::default() }
    }
}

/// A binary floating-point format narrower than f32. Its codes here leave out the sign.
struct Format {
    mantissa_bits: u32,
    bias: i32,
    largest: u32,
    infinity: Option<u32>,
    /// What values beyond the largest become.
    overflow: u32,
    nan: u32,
}

impl Format {
    /// The gap between neighbouring values that have this exponent field, which is at least 1.
    fn spacing(&self, exponent: u32) -> f64 {
        f64::from_bits(((exponent as i32 - self.bias - self.mantissa_bits as i32 + 1023) as u64) << 52)
    }

    fn decode(&self, code: u32) -> f32 {
        if code > self.largest {
            return if Some(code) == self.infinity { f32::INFINITY } else { f32::NAN };
        }
        let exponent = (code >> self.mantissa_bits).max(1);
        (f64::from(code - ((exponent - 1) << self.mantissa_bits)) * self.spacing(exponent)) as f32
    }

    fn encode(&self, magnitude: f32) -> u32 {
        if !magnitude.is_finite() {
            return if magnitude.is_nan() { self.nan } else { self.overflow };
        }
        let exponent = ((magnitude.to_bits() >> 23) as i32 - 127 + self.bias).max(1) as u32;
        // A mantissa that rounds up to the next power of two carries into the exponent.
        let steps = (f64::from(magnitude) / self.spacing(exponent)).round_ties_even() as u32;
        let code = ((exponent - 1) << self.mantissa_bits) + steps;
        if code > self.largest { self.overflow } else { code }
    }
}

/// Converts, compares and prints a type through its `to_f32`.
macro_rules! like_f32 {
    ($name:ident) => {
        impl From<$name> for f32 {
            fn from(value: $name) -> f32 {
                value.to_f32()
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.to_f32() == other.to_f32()
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                self.to_f32().partial_cmp(&other.to_f32())
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                fmt::Debug::fmt(&self.to_f32(), f)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                fmt::Display::fmt(&self.to_f32(), f)
            }
        }
    };
}

macro_rules! narrow_float {
    ($(#[$doc:meta])* $name:ident($bits:ty), $format:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default)]
        #[repr(transparent)]
        pub struct $name($bits);

        impl $name {
            const FORMAT: Format = $format;
            const SIGN: $bits = 1 << (<$bits>::BITS - 1);

            /// The value with this bit pattern.
            pub const fn from_bits(bits: $bits) -> Self {
                Self(bits)
            }

            /// The bit pattern.
            pub const fn to_bits(self) -> $bits {
                self.0
            }

            /// Rounds to nearest even, as libbmm does.
            pub fn from_f32(value: f32) -> Self {
                let sign = if value.is_sign_negative() { Self::SIGN } else { 0 };
                Self(sign | Self::FORMAT.encode(value.abs()) as $bits)
            }

            /// The exact value.
            pub fn to_f32(self) -> f32 {
                let magnitude = Self::FORMAT.decode((self.0 & !Self::SIGN).into());
                if self.0 & Self::SIGN == 0 { magnitude } else { -magnitude }
            }
        }

        like_f32!($name);
    };
}

narrow_float! {
    /// IEEE half precision.
    ///
    /// ```
    /// assert_eq!(bmm::F16::from_f32(2049.0).to_f32(), 2048.0);
    /// ```
    F16(u16),
    Format { mantissa_bits: 10, bias: 15, largest: 0x7BFF, infinity: Some(0x7C00), overflow: 0x7C00, nan: 0x7E00 }
}
narrow_float! {
    /// bfloat16: f32's range, with 7 mantissa bits.
    Bf16(u16),
    Format { mantissa_bits: 7, bias: 127, largest: 0x7F7F, infinity: Some(0x7F80), overflow: 0x7F80, nan: 0x7FC0 }
}
narrow_float! {
    /// fp8 with 3 mantissa bits and no infinity. Conversion saturates at 448.
    F8E4M3(u8),
    Format { mantissa_bits: 3, bias: 7, largest: 0x7E, infinity: None, overflow: 0x7E, nan: 0x7F }
}
narrow_float! {
    /// fp8 with 2 mantissa bits. Conversion saturates at 57344.
    F8E5M2(u8),
    Format { mantissa_bits: 2, bias: 15, largest: 0x7B, infinity: Some(0x7C), overflow: 0x7B, nan: 0x7F }
}

/// A power of two, for scales: the bits `e` mean 2<sup>e − 127</sup>, and 255 means NaN. It has no zero and no sign.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct F8E8M0(u8);

impl F8E8M0 {
    /// 2<sup>−127</sup>, which is a subnormal f32.
    const LEAST: f32 = f32::MIN_POSITIVE / 2.0;

    /// The value with this bit pattern.
    pub const fn from_bits(bits: u8) -> Self {
        Self(bits)
    }

    /// The bit pattern.
    pub const fn to_bits(self) -> u8 {
        self.0
    }

    /// Rounds to the nearest power of two, and ties upwards, as libbmm does. It saturates, but negative values
    /// become NaN.
    pub fn from_f32(value: f32) -> Self {
        if value.is_nan() || value < 0.0 {
            Self(u8::MAX)
        } else if value < 1.5 * Self::LEAST {
            Self(0)
        } else {
            // A mantissa of 1.5 or more carries into the exponent.
            Self(((value.to_bits() + (1 << 22)) >> 23).min(254) as u8)
        }
    }

    /// The exact value.
    pub fn to_f32(self) -> f32 {
        match self.0 {
            0 => Self::LEAST,
            u8::MAX => f32::NAN,
            exponent => f32::from_bits(u32::from(exponent) << 23),
        }
    }
}

like_f32!(F8E8M0);
