import unittest

from stencil import Template, TemplateError


class TemplateTest(unittest.TestCase):
    def test_nested_value_is_escaped(self):
        self.assertEqual(Template("<b>{{ shop.name }}</b>").render(shop={"name": "A&B"}), "<b>A&amp;B</b>")

    def test_missing_value(self):
        with self.assertRaises(TemplateError):
            Template("{{ name }}").render()

    def test_chained_filters(self):
        self.assertEqual(Template("{{ name | trim | upper }}!").render(name=" tea "), "TEA!")
