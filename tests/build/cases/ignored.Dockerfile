FROM base AS whole
COPY . /all
# Their bytes depend on when they were made.
RUN rm /all/packed.* /all/climbing.tar /all/text.gz

FROM scratch
COPY --from=whole /all /all
COPY app/logs /logs/
COPY app/src/* /some/
