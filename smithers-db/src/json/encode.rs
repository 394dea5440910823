//! From a Rust value to JSON.

use serde::ser::{self, Serialize};
use serde_json::map::Entry;
use serde_json::{Map, Number, Value};

use super::{Error, some, tagged};

/// Leaves room below the 128 levels that JSON parsers commonly accept.
const MAX_DEPTH: u8 = 100;

type Encoded = Result<Value, Error>;

#[derive(Clone, Copy, Default)]
pub(super) struct Encoder {
    depth: u8,
}

impl Encoder {
    fn deeper(self) -> Result<Self, Error> {
        if self.depth == MAX_DEPTH {
            return Err(Error::new(format_args!("it nests more than {MAX_DEPTH} levels deep")));
        }
        Ok(Self { depth: self.depth + 1 })
    }

    fn open<T: Default>(self, variant: Option<&'static str>) -> Result<Compound<T>, Error> {
        let outer = if variant.is_some() { self.deeper()? } else { self };
        Ok(Compound { encoder: outer.deeper()?, variant, content: T::default(), key: Value::Null })
    }
}

fn number(number: Option<Number>, original: &dyn std::fmt::Display) -> Encoded {
    let refused = || format!("JSON cannot hold the number {original}; use an `Option` or text");
    number.map(Value::Number).ok_or_else(|| Error::new(refused()))
}

macro_rules! plain {
    ($($method:ident($type:ty))*) => {$(
        fn $method(self, value: $type) -> Encoded {
            Ok(value.into())
        }
    )*};
}

impl ser::Serializer for Encoder {
    type Ok = Value;
    type Error = Error;
    type SerializeSeq = List;
    type SerializeTuple = List;
    type SerializeTupleStruct = List;
    type SerializeTupleVariant = List;
    type SerializeMap = Object;
    type SerializeStruct = Object;
    type SerializeStructVariant = Object;

    plain! {
        serialize_bool(bool) serialize_str(&str) serialize_bytes(&[u8])
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64)
    }

    fn serialize_i128(self, value: i128) -> Encoded {
        number(Number::from_i128(value), &value)
    }

    fn serialize_u128(self, value: u128) -> Encoded {
        number(Number::from_u128(value), &value)
    }

    fn serialize_f32(self, value: f32) -> Encoded {
        self.serialize_f64(value.into())
    }

    fn serialize_f64(self, value: f64) -> Encoded {
        number(Number::from_f64(value), &value)
    }

    fn serialize_char(self, value: char) -> Encoded {
        Ok(value.to_string().into())
    }

    fn serialize_none(self) -> Encoded {
        Ok(Value::Null)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Encoded {
        value.serialize(self).map(some)
    }

    fn serialize_unit(self) -> Encoded {
        Ok(Value::Null)
    }

    fn serialize_unit_struct(self, _: &str) -> Encoded {
        Ok(Value::Null)
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Encoded {
        Ok(variant.into())
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Encoded {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T>(self, _: &str, _: u32, variant: &str, value: &T) -> Encoded
    where
        T: Serialize + ?Sized,
    {
        Ok(tagged(variant, value.serialize(self.deeper()?)?))
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<List, Error> {
        self.open(None)
    }

    /// A `HashSet` has another order in each process. Sorting it gives equal values equal JSON.
    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Encoded {
        let encoder = self.deeper()?;
        let items = items.into_iter().map(|item| item.serialize(encoder));
        let mut items: Vec<Value> = items.collect::<Result<_, _>>()?;
        let collection = std::any::type_name::<I>().split('<').next();
        if collection.is_some_and(|name| name.ends_with("HashSet")) {
            items.sort_by_cached_key(Value::to_string);
        }
        Ok(Value::Array(items))
    }

    fn serialize_tuple(self, _: usize) -> Result<List, Error> {
        self.open(None)
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<List, Error> {
        self.open(None)
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<List, Error> {
        self.open(Some(variant))
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Object, Error> {
        self.open(None)
    }

    fn serialize_struct(self, _: &str, _: usize) -> Result<Object, Error> {
        self.open(None)
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Object, Error> {
        self.open(Some(variant))
    }
}

/// An array or an object that is being filled.
pub(super) struct Compound<T> {
    encoder: Encoder,
    variant: Option<&'static str>,
    content: T,
    /// The key of a map's next value.
    key: Value,
}

type List = Compound<Vec<Value>>;
type Object = Compound<Map<String, Value>>;

impl<T: Into<Value>> Compound<T> {
    fn close(self) -> Encoded {
        Ok(match self.variant {
            Some(variant) => tagged(variant, self.content.into()),
            None => self.content.into(),
        })
    }
}

impl Object {
    fn insert(&mut self, key: Value, value: Value) -> Result<(), Error> {
        let name = match key {
            Value::String(name) => name,
            Value::Bool(flag) => flag.to_string(),
            Value::Number(number) if !number.is_f64() => number.to_string(),
            key => {
                return Err(Error::new(format_args!(
                    "JSON cannot hold the map key {key}; use text or integer keys, or a list of pairs"
                )));
            }
        };
        match self.content.entry(name) {
            Entry::Vacant(entry) => {
                entry.insert(value);
                Ok(())
            }
            Entry::Occupied(entry) => {
                Err(Error::new(format_args!("the field {:?} occurs twice", entry.key())))
            }
        }
    }
}

macro_rules! lists {
    ($($trait:ident::$method:ident)*) => {$(
        impl ser::$trait for List {
            type Ok = Value;
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(&mut self, item: &T) -> Result<(), Error> {
                self.content.push(item.serialize(self.encoder)?);
                Ok(())
            }

            fn end(self) -> Encoded {
                self.close()
            }
        }
    )*};
}

lists! {
    SerializeSeq::serialize_element
    SerializeTuple::serialize_element
    SerializeTupleStruct::serialize_field
    SerializeTupleVariant::serialize_field
}

macro_rules! structs {
    ($($trait:ident)*) => {$(
        impl ser::$trait for Object {
            type Ok = Value;
            type Error = Error;

            fn serialize_field<T>(&mut self, name: &str, value: &T) -> Result<(), Error>
            where
                T: Serialize + ?Sized,
            {
                self.insert(name.into(), value.serialize(self.encoder)?)
            }

            fn end(self) -> Encoded {
                self.close()
            }
        }
    )*};
}

structs! { SerializeStruct SerializeStructVariant }

impl ser::SerializeMap for Object {
    type Ok = Value;
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Error> {
        self.key = key.serialize(self.encoder)?;
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        let key = self.key.take();
        self.insert(key, value.serialize(self.encoder)?)
    }

    fn end(self) -> Encoded {
        self.close()
    }
}
