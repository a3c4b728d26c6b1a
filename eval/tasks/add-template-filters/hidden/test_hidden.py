import unittest

from stencil import Template, TemplateError


class HiddenTest(unittest.TestCase):
    def test_results(self):
        for tag, values, expected in [
            ("a|upper", {"a": "x&y"}, "X&amp;Y"),
            ("a | trim", {"a": 5}, "5"),
            ('a.b | default:"none" | upper', {}, "NONE"),
            ('a | default : "x | y: <z>"', {}, "x | y: &lt;z&gt;"),
            ('a | default:""', {}, ""),
            ('a | default:"none"', {"a": 0}, "0"),
            ('a | default:"none"', {"a": ""}, ""),
        ]:
            with self.subTest(tag):
                self.assertEqual(Template("{{ " + tag + " }}").render(**values), expected)

    def test_missing_value_reaches_no_other_filter(self):
        template = Template('{{ a | upper | default:"x" }}')
        with self.assertRaises(TemplateError):
            template.render()

    def test_unknown_filter_fails_to_compile(self):
        with self.assertRaises(TemplateError):
            Template("{{ a | shout }}")
