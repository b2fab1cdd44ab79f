"""A generated street with exact ground truth. Its ray caster shares nothing with the splat renderer."""
