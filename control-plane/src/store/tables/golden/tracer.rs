//! A deserializer that notes which fields and variants the types declare, and which of them the JSON has.

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeSeed, Deserializer, EnumAccess, IntoDeserializer, VariantAccess, Visitor};
use serde_json::{Error, Map, Value};

/// Each member as `Type.member`, and whether it has been seen.
#[derive(Default)]
pub struct Members(RefCell<BTreeMap<String, bool>>);

impl Members {
    pub fn unseen(&self) -> Vec<String> {
        self.0.borrow().iter().filter(|(_, is_seen)| !**is_seen).map(|(name, _)| name.clone()).collect()
    }
}

#[derive(Clone, Copy)]
pub struct Tracer<'a> {
    value: &'a Value,
    members: &'a Members,
}

impl<'a> Tracer<'a> {
    pub fn new(value: &'a Value, members: &'a Members) -> Self {
        Self { value, members }
    }

    fn note(self, type_name: &str, declared: &[&str]) {
        for member in declared {
            let is_seen = self.value == member || self.value.get(member).is_some();
            *self.members.0.borrow_mut().entry(format!("{type_name}.{member}")).or_default() |= is_seen;
        }
    }

    fn map<'de>(
        self,
        map: &'a Map<String, Value>,
    ) -> MapDeserializer<'de, impl Iterator<Item = (&'a str, Self)>, Error> {
        MapDeserializer::new(map.iter().map(move |(key, value)| (key.as_str(), Self { value, ..self })))
    }
}

impl IntoDeserializer<'_, Error> for Tracer<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Tracer<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value {
            Value::Array(items) => {
                visitor.visit_seq(SeqDeserializer::new(items.iter().map(|value| Self { value, ..self })))
            }
            Value::Object(map) => visitor.visit_map(self.map(map)),
            scalar => scalar.clone().deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.note(name, fields);
        self.deserialize_any(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.note(name, variants);
        match self.value.as_object().and_then(|map| map.iter().next()) {
            Some((variant, value)) => {
                visitor.visit_enum(Variant { type_name: name, variant, content: Self { value, ..self } })
            }
            None => self.value.clone().deserialize_enum(name, variants, visitor),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct newtype_struct seq
        tuple tuple_struct map identifier ignored_any
    }
}

/// A variant that has content. The library's own would not tell the fields of one that is a struct.
struct Variant<'a> {
    type_name: &'a str,
    variant: &'a str,
    content: Tracer<'a>,
}

impl<'de> EnumAccess<'de> for Variant<'_> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Error> {
        Ok((seed.deserialize(Value::from(self.variant))?, self))
    }
}

impl<'de> VariantAccess<'de> for Variant<'_> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self.content)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.content.deserialize_any(visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: &'static [&'static str], visitor: V) -> Result<V::Value, Error> {
        self.content.note(&format!("{}.{}", self.type_name, self.variant), fields);
        self.content.deserialize_any(visitor)
    }
}
