//! Plans the program in each form that the rules offer, and keeps the cheapest.
//!
//! The price of a whole plan decides, after fusion and with the bytes that its exchanges really move. So
//! no rule can make a plan dearer, and neither can a poor estimate of the placement search.

use crate::placement::{MemoryPolicy, Search, Solution};
use crate::rewrite::Surroundings::{Fixed, Following};
use crate::rewrite::{self, EARLY_EDITS, Form, LATE_EDITS, Offers, REWRITES};
use crate::routes::Routes;
use crate::{Options, Planned, Stage, Target, generated, lower, misses, order, schedule};
use axloom_core::kernel::Kernel;
use axloom_core::peak_bytes;
use axloom_core::plan::Plan;

/// Another form is taken if it costs at most this share. The model can't tell smaller gains from losses.
const MOST_SHARE: f64 = 0.98;

/// A routed form must also save this many seconds. Its traffic can't be known in advance, and it takes longer to compile.
const LEAST_ROUTING_GAIN: f64 = 5e-4;

/// A form, planned.
pub struct Attempt {
    pub form: Form,
    pub planned: Planned,
    /// The text of the stage that was asked for.
    pub text: String,
    solution: Solution,
    miss_seconds: f64,
    /// Whether it is over the memory limit, and then its time, with the price of its peak.
    price: (bool, f64),
}

#[derive(Clone, Copy)]
pub struct Planner<'a> {
    pub options: &'a Options,
    pub policy: MemoryPolicy,
    pub stage: Option<Stage>,
}

impl Planner<'_> {
    pub fn cheapest(self, written: &Form) -> Result<Attempt, String> {
        let (options, mut best) = (self.options, self.with_rules(written)?);
        if options.random_plan.is_some() {
            return Ok(best);
        }
        let mut rivals = Vec::new();
        if !best.planned.plan.rules.is_empty() {
            let without = REWRITES.iter().map(|rule| rule.name.to_owned()).collect();
            rivals.push(
                Planner { options: &Options { without, ..options.clone() }, ..self }
                    .plan_for_target(written.clone())?,
            );
        }
        let target = &options.target;
        if written.function.mesh.devices() > 1
            && target.links.iter().any(|it| *it != target.default_link)
        {
            let target = Target { links: Vec::new(), ..target.clone() };
            let mut usual = Planner { options: &Options { target, ..options.clone() }, ..self }
                .cheapest(written)?;
            (usual.planned.seconds, usual.price) =
                self.price(&mut usual.planned.plan, usual.miss_seconds);
            rivals.push(usual);
        }
        for rival in rivals {
            if rival.price < best.price {
                best = rival;
            }
        }
        Ok(best)
    }

    fn with_rules(self, written: &Form) -> Result<Attempt, String> {
        let (options, malformed) = (self.options, fault("rewritten"));
        let mut best = self.plan(written.clone())?;
        self.offer(written.regrouped(options).map_err(&malformed)?, &mut best)?;
        for edits in EARLY_EDITS {
            self.offer(best.form.edited(edits, options).map_err(&malformed)?, &mut best)?;
        }
        let mut listing = (self.stage == Some(Stage::Egraph)).then(String::new);
        // A region's form suits the placements around it, which may then change to suit that form.
        let mut is_settled = false;
        for (round, around) in [Fixed, Following, Fixed].into_iter().enumerate() {
            if (around == Fixed && is_settled)
                || (around == Following && written.function.mesh.devices() == 1)
            {
                continue;
            }
            let listing = listing.as_mut().filter(|_| round == 0);
            let form =
                rewrite::choose_forms(&best.form, &mut best.solution, around, options, listing);
            let has_changed = self.offer(form.map_err(&malformed)?, &mut best)?;
            is_settled = !has_changed && (round == 0 || is_settled);
        }
        for edits in LATE_EDITS {
            self.offer(best.form.edited(edits, options).map_err(&malformed)?, &mut best)?;
        }
        // The rules before work on sorts, and these offers may add some.
        let mut form = best.form.clone();
        if let Some(runnable) = form.with_target_sorts(options).map_err(&malformed)? {
            best = self.plan(runnable)?;
        }
        let mut offers = Offers::new(options);
        while let Some(routed) = offers.next(&form).map_err(&malformed)? {
            let runnable = routed.with_target_sorts(options).map_err(&malformed)?;
            if self.offer_for(LEAST_ROUTING_GAIN, runnable.or(Some(routed.clone())), &mut best)? {
                form = routed;
            }
        }
        best.text.insert_str(0, &listing.unwrap_or_default());
        Ok(best)
    }

    fn plan_for_target(self, form: Form) -> Result<Attempt, String> {
        let runnable = form.with_target_sorts(self.options).map_err(fault("rewritten"))?;
        self.plan(runnable.unwrap_or(form))
    }

    /// Plans a form, and says whether it takes the place of the best so far.
    fn offer(self, form: Option<Form>, best: &mut Attempt) -> Result<bool, String> {
        self.offer_for(0.0, form, best)
    }

    fn offer_for(self, gain: f64, form: Option<Form>, best: &mut Attempt) -> Result<bool, String> {
        let Some(form) = form else { return Ok(false) };
        let attempt = self.plan(form)?;
        let ((is_over, seconds), least) = (attempt.price, best.price);
        let is_better =
            (is_over, seconds / MOST_SHARE + gain) < least || self.options.random_plan.is_some();
        if is_better {
            *best = attempt;
        }
        Ok(is_better)
    }

    /// A plan's time as reports give it, and its [`Attempt::price`].
    fn price(self, plan: &mut Plan, miss_seconds: f64) -> (f64, (bool, f64)) {
        let (target, peak) = (&self.options.target, peak_bytes(plan, plan.mesh.devices() - 1));
        let [seconds, expected] = schedule::price_call(plan, target).map(|it| it + miss_seconds);
        let is_over = self.options.memory_limit.is_some_and(|limit| peak > limit);
        (seconds, (is_over, expected + self.policy.holding(target) * peak as f64))
    }

    fn plan(self, form: Form) -> Result<Attempt, String> {
        let (function, options) = (&form.function, self.options);
        let forms = rewrite::transform_orders(function, options);
        let generated = generated::generated_work(function);
        let mut solution = Search::new(&form, &forms, &generated, options, self.policy).solve();
        let miss_seconds = misses::seconds(&form, &solution, &options.target);
        let orders = order::memory_orders(function, &solution);

        let mut routes = Routes::new(function, &mut solution, &orders, &generated, self.policy);
        let trees = routes.choose();
        let mut placed = routes.emit(&trees).map_err(fault("placed"))?;
        placed.pins.clone_from(&form.pins);
        placed.verify().map_err(fault("placed"))?;
        schedule::join_transforms(&mut placed);
        schedule::find_conflicts(&mut placed);
        schedule::find_views(&mut placed);
        placed.components = schedule::component_sizes(&placed);
        placed.verify().map_err(fault("placed"))?;

        let lowered = lower::lower(&placed, &schedule::Fusion::new(&placed));
        let (mut plan, kernels) = schedule::schedule(&lowered, options);
        plan.verify().map_err(fault("local"))?;
        kernels.iter().try_for_each(Kernel::verify).map_err(fault("local"))?;
        let (seconds, price) = self.price(&mut plan, miss_seconds);

        let text = match self.stage {
            Some(Stage::Egraph) => forms.print(&function.mesh) + &routes.print(&trees),
            Some(Stage::Placed) => placed.to_string(),
            Some(Stage::Local) => {
                let listed =
                    kernels.iter().enumerate().map(|(k, kernel)| format!("\nkernel {k} {kernel}"));
                plan.to_string() + &listed.collect::<String>()
            }
            None => String::new(),
        };
        plan.rules.extend(form.applied.iter().chain(&solution.applied).cloned());
        plan.rules.sort();
        plan.rules.dedup();
        Ok(Attempt {
            form,
            planned: Planned { plan, kernels, seconds },
            text,
            solution,
            miss_seconds,
            price,
        })
    }
}

/// Words a verifier's finding, which is no mistake of the user's.
pub fn fault(stage: &str) -> impl Fn(String) -> String {
    move |finding| {
        format!("internal error: the {stage} form of the program is malformed: {finding}")
    }
}
