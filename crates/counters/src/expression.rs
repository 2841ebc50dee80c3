//! Parses the text of a formula. One parser reads both of AMD's grammars.
//!
//! ```text
//! sum     = product {("+" | "-") product}
//! product = term {("*" | "/") term}
//! term    = NUMBER | counter | "-" term | "(" sum ")"
//!         | ("sum" | "avr" | "min" | "max") "(" counter "," COUNT ")"
//!         | "reduce" "(" sum "," REDUCTION ["," "[" DIMENSION {"," DIMENSION} "]"] ")"
//!         | "select" "(" sum "," "[" DIMENSION "=" "[" INDICES "]" {"," ...} "]" ")"
//!         | "accumulate" "(" counter "," ("NONE" | "LOW_RES" | "HIGH_RES") ")"
//! counter = NAME ["[" INSTANCE "]"] [":" EVENT]
//! ```

use crate::text::named;
use crate::{Dimension, Error};
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;
use std::str::FromStr;

pub(crate) const MAX_BYTES: usize = 4096;
/// Limits the parser's recursion. It runs on a thread of the program's, which may have a small
/// stack.
pub(crate) const MAX_NESTING: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Expression {
    Number(f64),
    Reference(Reference),
    /// Operators of equal precedence, which are applied from the left.
    Chain(Box<Self>, Vec<(Operator, Self)>),
    /// A reduction over these dimensions, or over all of them if the list is empty.
    Reduce(Box<Self>, Reduction, Vec<Dimension>),
    /// `metrics.xml`'s reduction, over the totals of a counter's first so many instances.
    ReduceInstances(Reference, Reduction, u32),
    Select(Box<Self>, Vec<Selection>),
    Accumulate(Reference, Accumulation),
}

/// A name in a formula: a counter, a metric, a constant or a block.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Reference {
    pub(crate) name: String,
    pub(crate) instance: Option<u32>,
    /// An event's number. If there is one, the name is a block's.
    pub(crate) event: Option<u32>,
}

pub(crate) type Selection = (Dimension, Vec<RangeInclusive<u32>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reduction {
    Sum,
    Mean,
    Least,
    Most,
}

/// How the SQ block integrates a level over time. The numbers are aqlprofile's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Accumulation {
    #[default]
    None = 0,
    EveryFourthCycle = 1,
    EveryCycle = 2,
}

const REDUCTIONS: [(&str, Reduction); 4] = [
    ("sum", Reduction::Sum),
    ("avr", Reduction::Mean),
    ("min", Reduction::Least),
    ("max", Reduction::Most),
];

pub(crate) const ACCUMULATIONS: [(&str, Accumulation); 3] = [
    ("NONE", Accumulation::None),
    ("LOW_RES", Accumulation::EveryFourthCycle),
    ("HIGH_RES", Accumulation::EveryCycle),
];

impl FromStr for Expression {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Parser::whole(text, Parser::sum, "an operator")
    }
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Parser::whole(text, Parser::reference, "the end of the name")
    }
}

struct Parser<'a> {
    text: &'a str,
    /// The text that is still to be read. It never begins with a blank.
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn whole<T>(
        text: &'a str,
        read: fn(&mut Self) -> Result<T, Error>,
        after: &str,
    ) -> Result<T, Error> {
        if text.len() > MAX_BYTES {
            return Err(format!("it is longer than {MAX_BYTES} bytes"));
        }
        let mut parser = Self { text, rest: text.trim_start(), depth: 0 };
        let found = read(&mut parser)?;
        if parser.rest.is_empty() { Ok(found) } else { Err(parser.expected(after)) }
    }

    fn expected(&self, what: &str) -> Error {
        let column = self.text[..self.text.len() - self.rest.len()].chars().count() + 1;
        match self.rest.chars().take(16).collect::<String>() {
            found if found.is_empty() => format!("expected {what} at its end"),
            found => format!("expected {what} at character {column}, before {found:?}"),
        }
    }

    fn skip(&mut self, bytes: usize) {
        self.rest = self.rest[bytes..].trim_start();
    }

    fn take(&mut self, sign: char) -> bool {
        let is_next = self.rest.starts_with(sign);
        if is_next {
            self.skip(1);
        }
        is_next
    }

    fn require(&mut self, sign: char) -> Result<(), Error> {
        if self.take(sign) { Ok(()) } else { Err(self.expected(&format!("'{sign}'"))) }
    }

    /// Takes the next run of letters, digits and underscores, if `meaning` makes something of it.
    fn word<T>(&mut self, what: &str, meaning: impl Fn(&'a str) -> Option<T>) -> Result<T, Error> {
        let is_after = |c: char| !c.is_ascii_alphanumeric() && c != '_';
        let word = self.rest.split(is_after).next().unwrap_or_default();
        let value = meaning(word).ok_or_else(|| self.expected(what))?;
        self.skip(word.len());
        Ok(value)
    }

    fn integer(&mut self) -> Result<u32, Error> {
        self.word("a whole number", |digits| digits.parse().ok())
    }

    fn list<T>(&mut self, item: fn(&mut Self) -> Result<T, Error>) -> Result<Vec<T>, Error> {
        self.require('[')?;
        let mut items = vec![item(self)?];
        while self.take(',') {
            items.push(item(self)?);
        }
        self.require(']').map(|()| items)
    }

    fn chain(
        &mut self,
        operators: [(char, Operator); 2],
        operand: fn(&mut Self) -> Result<Expression, Error>,
    ) -> Result<Expression, Error> {
        let (first, mut others) = (operand(self)?, Vec::new());
        while let Some(&(_, operator)) = operators.iter().find(|known| self.take(known.0)) {
            others.push((operator, operand(self)?));
        }
        Ok(if others.is_empty() { first } else { Expression::Chain(first.into(), others) })
    }

    fn sum(&mut self) -> Result<Expression, Error> {
        self.chain([('+', Operator::Add), ('-', Operator::Subtract)], Self::product)
    }

    fn product(&mut self) -> Result<Expression, Error> {
        self.chain([('*', Operator::Multiply), ('/', Operator::Divide)], Self::term)
    }

    fn term(&mut self) -> Result<Expression, Error> {
        if self.depth > MAX_NESTING {
            return Err(format!("it nests more than {MAX_NESTING} deep"));
        }
        self.depth += 1;
        let term = if self.take('(') {
            self.sum().and_then(|inner| self.require(')').map(|()| inner))
        } else if self.take('-') {
            let zero = Expression::Number(0.0).into();
            self.term().map(|term| Expression::Chain(zero, vec![(Operator::Subtract, term)]))
        } else if self.rest.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            self.number()
        } else {
            self.reference_or_call()
        };
        self.depth -= 1;
        term
    }

    fn number(&mut self) -> Result<Expression, Error> {
        let mut previous = ' ';
        let is_after = |c: char| {
            let is_exponents = matches!(std::mem::replace(&mut previous, c), 'e' | 'E');
            !(c.is_ascii_alphanumeric() || c == '.' || is_exponents && matches!(c, '+' | '-'))
        };
        let digits = self.rest.split(is_after).next().unwrap_or_default();
        let number = digits.parse().ok().filter(|number: &f64| number.is_finite());
        let number = number.ok_or_else(|| self.expected("a number"))?;
        self.skip(digits.len());
        Ok(Expression::Number(number))
    }

    fn reference(&mut self) -> Result<Reference, Error> {
        let is_name = |word: &&str| word.starts_with(|c: char| !c.is_ascii_digit());
        let name = self.word("a name", |word| Some(word).filter(is_name))?.to_owned();
        let instance = self.take('[').then(|| self.integer()).transpose()?;
        if instance.is_some() {
            self.require(']')?;
        }
        let event = self.take(':').then(|| self.integer()).transpose()?;
        Ok(Reference { name, instance, event })
    }

    fn reference_or_call(&mut self) -> Result<Expression, Error> {
        let reference = self.reference()?;
        if reference.instance.is_some() || reference.event.is_some() || !self.take('(') {
            return Ok(Expression::Reference(reference));
        }
        let call = match &*reference.name.to_lowercase() {
            "reduce" => self.sum().and_then(|inner| self.reduce(inner)),
            "select" => self.sum().and_then(|inner| self.select(inner)),
            name => self.call_on_counter(name),
        };
        call.and_then(|call| self.require(')').map(|()| call))
    }

    fn dimension(&mut self) -> Result<Dimension, Error> {
        self.word("a dimension, such as DIMENSION_INSTANCE,", Dimension::named)
    }

    fn reduce(&mut self, inner: Expression) -> Result<Expression, Error> {
        self.require(',')?;
        let reduction = self.word("sum, avr, min or max", |word| named(&REDUCTIONS, word))?;
        let over = self.take(',').then(|| self.list(Self::dimension)).transpose()?;
        Ok(Expression::Reduce(inner.into(), reduction, over.unwrap_or_default()))
    }

    fn select(&mut self, inner: Expression) -> Result<Expression, Error> {
        self.require(',')?;
        Ok(Expression::Select(inner.into(), self.list(Self::selection)?))
    }

    fn selection(&mut self) -> Result<Selection, Error> {
        let dimension = self.dimension()?;
        self.require('=')?;
        Ok((dimension, self.list(Self::indices)?))
    }

    fn indices(&mut self) -> Result<RangeInclusive<u32>, Error> {
        let first = self.integer()?;
        Ok(first..=if self.take(':') { self.integer()? } else { first })
    }

    fn call_on_counter(&mut self, function: &str) -> Result<Expression, Error> {
        let reduction = named(&REDUCTIONS, function);
        if reduction.is_none() && function != "accumulate" {
            let known = "reduce, select, accumulate, sum, avr, min and max";
            return Err(format!("there is no function {function}; there are {known}"));
        }
        let counter = self.reference()?;
        self.require(',')?;
        Ok(match reduction {
            Some(reduction) => Expression::ReduceInstances(counter, reduction, self.integer()?),
            None => {
                let known = |word| named(&ACCUMULATIONS, word);
                Expression::Accumulate(counter, self.word("HIGH_RES, LOW_RES or NONE", known)?)
            }
        })
    }
}
