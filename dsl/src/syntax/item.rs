//! Parses items.

use super::ast::*;
use super::lexer::Kind;
use super::parser::Parser;
use crate::diagnostic::{Diagnostic, Result, bail, fault};
use crate::{AotAttribute, limits};

const ITEM_STARTS: [&str; 7] = ["#", "pub", "fn", "struct", "const", "mesh", "include"];

/// The name and the resources of a result.
type Label = (Option<Name>, Option<Resources>);

fn define<T>(table: &mut Table<T>, name: Name, item: T) -> Result<()> {
    if table.positions.contains_key(&name.text) {
        bail!(name.span => "`{name}` is defined twice");
    }
    table.positions.insert(name.text, table.items.len());
    table.items.push(item);
    Ok(())
}

impl Parser<'_> {
    /// Reads a whole file, and gives its errors.
    pub fn items(mut self, module: &mut Module) -> Vec<Diagnostic> {
        while !self.at_end() && self.errors.len() < limits::ERRORS {
            let start = self.at;
            if let Err(error) = self.item(module) {
                self.report(error);
                while !self.at_end() && (self.at == start || !self.sees_item()) {
                    self.skip();
                }
            }
        }
        module.words.append(&mut self.words);
        self.errors
    }

    fn sees_item(&self) -> bool {
        ITEM_STARTS.contains(&self.peek().text)
    }

    fn item(&mut self, module: &mut Module) -> Result<()> {
        let (first, mut docs) = (self.peek(), self.peek().docs.clone());
        let mut attributes = FnAttributes::default();
        while self.eat("#") {
            self.within("[", |parser| parser.attribute(&mut attributes))?;
            docs.extend_from_slice(&self.peek().docs);
        }
        let public = self.eat("pub");
        if self.eat("fn") {
            let function = self.function(docs, public, attributes)?;
            return define(&mut module.functions, function.name.clone(), function);
        }
        if first.text == "#" {
            bail!(first.span => "only a function takes attributes");
        }
        if self.eat("struct") {
            let name = self.label("the struct's name")?;
            let fields = self.list("{", Self::field)?;
            return define(&mut module.structs, name.clone(), StructDef { name, docs, fields });
        }
        if self.eat("const") {
            let name = self.label("the const's name")?;
            let is_table = self.sees(":") && self.ahead(2).text == "[";
            let ty = self.eat(":").then(|| self.named_type()).transpose()?;
            self.expect("=")?;
            let value = self.expression()?;
            if module.consts.get(&name.text).is_some() || module.tables.get(&name.text).is_some() {
                bail!(name.span => "`{name}` is defined twice");
            }
            match ty {
                Some(ty) if is_table => {
                    define(&mut module.tables, name.clone(), TableDef { name, ty, value })?
                }
                _ => {
                    let dtype = ty.map(|ty| ty.name);
                    define(&mut module.consts, name.clone(), ConstDef { name, docs, dtype, value })?
                }
            }
        } else if self.eat("mesh") {
            self.mesh(&mut module.mesh)?;
        } else if self.eat("include") {
            let Kind::Text(path) = &self.peek().kind else {
                return Err(self.unexpected("a path in double quotes"));
            };
            module.includes.push(Name { text: path.clone(), span: self.take().span });
        } else {
            return Err(self.unexpected("`fn`, `struct`, `const`, `mesh` or `include`"));
        }
        self.expect(";")
    }

    /// Files that include one another may each declare the same axes.
    fn mesh(&mut self, axes: &mut Vec<Name>) -> Result<()> {
        loop {
            let name = self.name("a mesh axis")?;
            match axes.iter().find(|axis| axis.text == name.text) {
                Some(earlier) if earlier.span.file != name.span.file => {}
                Some(_) => bail!(name.span => "mesh axis `{name}` is declared twice"),
                None if name.text == "auto" => bail!(name.span => "`auto` cannot name a mesh axis"),
                None if axes.len() == axloom_core::limits::MESH_AXES => {
                    bail!(name.span => "the mesh is over the limit of {} axes", axes.len())
                }
                None => axes.push(name),
            }
            if self.sees("=") {
                let help = "the sizes of mesh axes come at launch: write `mesh a, b;`";
                return Err(self.unexpected("`,` or `;`").map(|fault| fault.help(help)));
            }
            if !self.eat(",") || self.sees(";") {
                return Ok(());
            }
        }
    }

    fn attribute(&mut self, attributes: &mut FnAttributes) -> Result<()> {
        let name = self.label("an attribute")?;
        match name.text.as_str() {
            "axis_resources" => attributes.resources.extend(self.settings(Self::placement)?),
            "axis_sizes" => attributes.sizes.extend(self.settings(Self::expression)?),
            "checkpoint" => attributes.checkpoint = true,
            "vjp" if attributes.rule.is_some() => {
                bail!(name.span => "a function has only one `#[vjp]`")
            }
            "vjp" => attributes.rule = Some(self.within("(", |it| it.label("a helper's name"))?),
            "aot" => {
                let start = self.peek().span;
                if !self.sees("(") {
                    return Err(self.unexpected("`(`"));
                }
                self.skip();
                let span = self.since(start);
                let text = self.text[span.start as usize + 1..span.end as usize - 1].to_owned();
                attributes.aot.push(AotAttribute { text, span });
            }
            _ => {
                let fault = fault!(name.span => "a function has no attribute `{name}`");
                let known = ["axis_resources", "axis_sizes", "aot", "checkpoint", "vjp"];
                let fault = fault.note(format!("it takes `{}`", known.join("`, `")));
                return Err(fault.suggest(&name.text, known).into());
            }
        }
        Ok(())
    }

    /// `(axis = value, …)`
    fn settings<T>(&mut self, value: fn(&mut Self) -> Result<T>) -> Result<Vec<(Name, T)>> {
        self.list("(", |parser| {
            let axis = parser.label("an axis name")?;
            parser.expect("=")?;
            Ok((axis, value(parser)?))
        })
    }

    fn field(&mut self) -> Result<FieldDef> {
        let docs = self.peek().docs.clone();
        self.eat("pub");
        let name = self.label("a field's name")?;
        self.expect(":")?;
        Ok(FieldDef { name, docs, ty: self.named_type()? })
    }

    fn function(
        &mut self,
        docs: Vec<String>,
        public: bool,
        attributes: FnAttributes,
    ) -> Result<FnDef> {
        let name = self.label("the function's name")?;
        let generics = if self.sees("<") { self.generics(false)? } else { Vec::new() };
        let params = self.list("(", Self::param)?;
        let (result, labels) = if self.eat("->") {
            self.results()?
        } else if !public && self.sees("{") {
            (Type::Tuple(Vec::new(), name.span), Vec::new())
        } else {
            return Err(self.unexpected("`->` and the result's type"));
        };
        let (result_names, result_resources) = labels.into_iter().unzip();
        self.assigned.clear();
        let body = self.block()?;
        let sources = std::mem::take(&mut self.sources);
        Ok(FnDef {
            name,
            docs,
            public,
            attributes,
            generics,
            params,
            result,
            result_names,
            result_resources,
            body,
            sources,
        })
    }

    /// Whether a parameter or a result is donated, and its own resources.
    fn port_attributes(&mut self, is_param: bool) -> Result<(bool, Option<Resources>)> {
        let (mut donated, mut resources) = (false, None::<Resources>);
        while self.eat("#") {
            self.within("[", |parser| {
                if is_param && parser.eat("donate") {
                    donated = true;
                } else if parser.eat("axis_resources") {
                    resources.get_or_insert_default().extend(parser.settings(Self::placement)?);
                } else {
                    let donate = if is_param { "`donate` or " } else { "" };
                    return Err(parser.unexpected(&format!("{donate}`axis_resources`")));
                }
                Ok(())
            })?;
        }
        Ok((donated, resources))
    }

    fn param(&mut self) -> Result<Param> {
        let (donated, resources) = self.port_attributes(true)?;
        let mutable = self.eat("mut");
        let name = self.name("a parameter's name")?;
        self.expect(":")?;
        let kind = if self.eat("axis") {
            ParamKind::Axis
        } else if self.eat("const") {
            ParamKind::Const
        } else if self.eat("_") {
            ParamKind::Any
        } else if self.eat("fn") {
            if self.sees("(") {
                bail!(self.peek().span => "the type of a function is just `fn`; each call is checked");
            }
            ParamKind::Function
        } else {
            let ty = self.ty()?;
            if let Some(span) = ty.gap() {
                bail!(span => "`_` is a parameter's whole type, and takes a tuple too");
            }
            ParamKind::Value(ty)
        };
        Ok(Param { name, mutable, donated, resources, kind })
    }

    fn results(&mut self) -> Result<(Type, Vec<Label>)> {
        if !self.sees("(") {
            return Ok((self.ty()?, vec![(None, None)]));
        }
        let mut names = Vec::new();
        let part = |parser: &mut Self| {
            let (_, resources) = parser.port_attributes(false)?;
            let named = parser.ahead(1).text == ":";
            names.push((named.then(|| parser.label("a result's name")).transpose()?, resources));
            parser.eat(":");
            parser.ty()
        };
        Ok((self.parenthesised(part, Type::Tuple)?, names))
    }
}
