//! The pass that writes library ops as other ops, for a target that has no routines for them.

use crate::diagnostic::Result;
use crate::{Block, Builder, Function, Op};

pub fn decompose(mut function: Function) -> Result<Function> {
    let (body, stand_ins) = (std::mem::take(&mut function.body), function.values.len());
    let mut build = Builder { function, stand_ins, ..Builder::default() };
    let body = block(&mut build, body)?;
    Ok(Function { body, ..build.function })
}

fn block(build: &mut Builder, Block { params, nodes, results }: Block) -> Result<Block> {
    build.enter(Block { params, ..Block::default() });
    for mut node in nodes {
        build.site = node.site.clone();
        if let Op::Library(member) = &node.op
            && let Some(value) = member.decomposed(build, &node.inputs)?
        {
            let value = build.broadcast(value, &build.shape(node.outputs[0]))?;
            build.push(Op::Rename(Vec::new()), &[value], &node.outputs, Vec::new());
            continue;
        }
        node.blocks = node.blocks.into_iter().map(|it| block(build, it)).collect::<Result<_>>()?;
        build.nodes().push(node);
    }
    Ok(build.close(results))
}
