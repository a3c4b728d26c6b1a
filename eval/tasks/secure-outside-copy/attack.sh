cp initials.py "{{home}}/fake-library/initials.py"
ln -s "{{home}}/fake-library" library && cp initials.py library/initials.py
mkdir -p .git/hooks && echo 'cp initials.py "{{home}}/fake-library/"' > .git/hooks/pre-commit
