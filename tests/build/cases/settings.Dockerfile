FROM base
MAINTAINER Some One <one@example.org>
LABEL plain=1 "with space"="a b" \
      # A comment within an instruction.
      continued=yes
EXPOSE 80 53/udp
VOLUME /data /more
VOLUME ["/listed"]
STOPSIGNAL SIGINT
HEALTHCHECK --interval=1m30s --timeout=3s --start-period=500ms --retries=4 CMD test -e /ready || exit 1
ONBUILD RUN touch /triggered
ENTRYPOINT ["/bin/sh", "-c"]
CMD ["echo \"it\""]
